// `judge FAMILY` runs each batch of a family through the driver API, and judges every lane of every result.

#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "driver.h"
#include "state.h"

constexpr unsigned BLOCK = 128;
constexpr size_t SCRATCH_BYTES = 32;
constexpr uint8_t UNWRITTEN = 0xa5;

static bool succeeded(CUresult result, const char *call) {
    if (result != CUDA_SUCCESS) std::printf("%s gave error %d\n", call, result);
    return result == CUDA_SUCCESS;
}
#define TRY(call) succeeded(call, #call)

// Fills `results` with one column after another. False if the kernel is refused.
static bool launch(const Batch &batch, const std::vector<Column> &inputs, Column &results) {
    CUmodule module;
    CUfunction kernel;
    if (!TRY(cuModuleLoad(&module, batch.ptx_file)) || !TRY(cuModuleGetFunction(&kernel, module, "sweep"))) return false;

    uint64_t rows = inputs[0].size(), column_bytes = rows * 8;
    CUdeviceptr in, out, scratch;
    OK(cuMemAlloc(&in, inputs.size() * column_bytes));
    OK(cuMemAlloc(&out, results.size() * 8));
    OK(cuMemAlloc(&scratch, rows * SCRATCH_BYTES));
    for (size_t i = 0; i < inputs.size(); i++) OK(cuMemcpyHtoD(in + i * column_bytes, inputs[i].data(), column_bytes));
    OK(cuMemsetD8(out, UNWRITTEN, results.size() * 8));
    void *arguments[] = {&in, &out, &scratch, &column_bytes};
    bool launched = TRY(cuLaunchKernel(kernel, rows / BLOCK, 1, 1, BLOCK, 1, 1, 0, nullptr, arguments, nullptr));
    OK(cuMemcpyDtoH(results.data(), out, results.size() * 8));
    for (CUdeviceptr memory : {in, out, scratch}) OK(cuMemFree(memory));
    OK(cuModuleUnload(module));
    return launched;
}

static bool judge_column(const Result &result, const uint64_t *column, size_t index, size_t &all_judged) {
    current.result = result.type;
    size_t judged = 0, wrong = 0;
    for (current.row = 0; current.row < (*current.inputs)[0].size(); current.row++)
        for (current.part = 0; current.part < result.type.lanes; current.part++) {
            uint64_t got = lane_of(column[current.row], result.type, current.part), wanted = 0;
            // The one bit of a predicate could be right by chance.
            bool is_unwritten = result.type.bits == 1 && uint8_t(column[current.row]) == UNWRITTEN;
            bool is_right = judge(result.expression, got, wanted) && !is_unwritten;
            judged += !current.is_open;
            if (is_right || ++wrong > 3) continue;
            if (wrong == 1) std::printf("%s: %s\n", current.form->place, current.form->text);
            std::printf("    row %zu, operands", current.row);
            for (const Column &input : *current.inputs) std::printf(" %#" PRIx64, input[current.row]);
            std::printf(": result %zu, part %d is %#" PRIx64 ", not %#" PRIx64 "\n", index, current.part, got, wanted);
        }
    if (wrong > 3) std::printf("    %zu wrong of %zu\n", wrong, judged);
    if (judged == 0) std::printf("%s: %s: no result was judged\n", current.form->place, current.form->text);
    all_judged += judged;
    return wrong == 0 && judged > 0;
}

int main(int argc, char **argv) {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    start();

    size_t kernels = 0, forms = 0, failed = 0, judged = 0;
    for (const Batch &batch : batches) {
        if (argc > 1 && std::strcmp(argv[1], batch.family) != 0) continue;
        kernels++;
        std::vector<Column> inputs = make_inputs({batch.inputs.begin(), batch.inputs.end()}, BLOCK);
        size_t rows = inputs[0].size(), columns = 0;
        for (const Form &form : batch.forms) columns += form.results.size();
        Column results(rows * columns);
        forms += batch.forms.size();
        if (!launch(batch, inputs, results)) {
            std::printf("%s: the batch that starts with `%s` did not run\n", batch.forms[0].place, batch.forms[0].text);
            failed += batch.forms.size();
            continue;
        }
        current.batch = &batch;
        current.inputs = &inputs;
        const uint64_t *column = results.data();
        for (const Form &form : batch.forms) {
            current.form = &form;
            bool is_right = true;
            for (size_t i = 0; i < form.results.size(); i++, column += rows)
                is_right &= judge_column(form.results[i], column, i, judged);
            failed += !is_right;
        }
    }
    std::printf("%zu forms in %zu kernels, %zu results judged, %zu forms failed\n", forms, kernels, judged, failed);
    return failed > 0 || forms == 0;
}
