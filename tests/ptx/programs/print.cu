// Prints the same lines from the device and then from the host, with a line `--` between them.

#include "check.h"

__host__ __device__ void print_formats(int one, const char *text) {
    char local[] = "local";
    local[0] += one;
    printf("no arguments, 100%%\n");
    printf("%d %i %u %x %X %o %c\n", -one, 42, -one, 255, 0xabc, 8, 'a' + one);
    printf("%d %lld %d %llu %llx %ld\n", one, -5000000000ll * one, one, ~0ull, 1ull << 40, -3l);
    printf("%hd %hu\n", short(-one), (unsigned short)(65535 * one));
    printf("%f %.2f %e %g %G %a %d %f\n", 1.5f * one, 2.675, 12345.678, 1e-10, 1e20, 0.75, one, -1e300 * 1e300 * one);
    printf("[%5d] [%-5d] [%05d] [%+d] [% d] [%#x] [%8.3f] [%*d]\n", 42, 42, 42, 42, 42, 42, 3.14159, 6, one);
    printf("%s, %s, %s, [%10s] [%-6.2s] [%s]\n", "literal", text, local, "right", "left", "");
    printf("%p\n", (void *)(size_t)(0x1234 * one));
    printf("in two ");
    printf("pieces\n");
}

__global__ void formats(int one, const char *text) { print_formats(one, text); }

// Whatever the order of the threads, each line is whole.
__host__ __device__ void print_thread(int id) {
    if (id % 3 == 0) printf("thread %d of %s\n", id, id % 2 ? "odd" : "even");
    else if (id % 3 == 1) printf("thread %d %f\n", id, id / 4.0);
}

__global__ void threads() { print_thread(blockIdx.x * blockDim.x + threadIdx.x); }

int main() {
    char *text = managed<char>(8);
    std::snprintf(text, 8, "global");
    formats<<<1, 1>>>(1, text);
    FINISH();
    threads<<<3, 50>>>();
    FINISH();
    printf("--\n");
    print_formats(1, text);
    for (int id = 0; id < 150; id++) print_thread(id);
}
