// Runs generated functions on the device and on the host. Built with `-include` of the generated file, which
// defines `programs`; each is also a kernel `run_N`.
#include <random>

#include "hip.h"

CASE(agree) {
    const unsigned count = 256;
    std::mt19937_64 random(11);
    auto value = [&] { return int64_t(random()) >> (random() % 3 ? random() % 64 : 0); };
    int index = 0, failures = 0;
    for (auto program : programs) {
        std::vector<u64> in(2 * count);
        for (u64& entry : in) entry = value();
        u64 *out = zeros<u64>(count), uniform = random();
        module.launch(("run_" + std::to_string(index)).c_str(), {count / 64, 64}, upload(in), uniform, out);
        auto results = download(out, count);
        for (unsigned i = 0; i < count; ++i) {
            if (results[i] != program(in[2 * i], in[2 * i + 1], uniform * (i / 64 + 1))) {
                printf("program %d differs for thread %u\n", index, i);
                ++failures;
                break;
            }
        }
        ++index;
    }
    EXPECT(failures == 0);
}

int main(int argc, char** argv) {
    return run_cases(argc, argv);
}
