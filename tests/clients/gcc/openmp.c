// Target regions, which take the whole of libgomp to the device: a plain one, teams with a reduction, and simd.

#include <omp.h>
#include <stdio.h>

enum { COUNT = 1000 };

int main(void) {
    int is_on_host = 1, values[COUNT], wrong = 0;
    long sum = 0;
#pragma omp target map(from : is_on_host)
    is_on_host = omp_is_initial_device();
    printf("on the host: %d\n", is_on_host);
    fflush(stdout);

#pragma omp target teams distribute parallel for num_teams(2) reduction(+ : sum) map(from : values)
    for (int i = 0; i < COUNT; i++) sum += values[i] = 3 * i;
    printf("sum: %ld\n", sum);
    fflush(stdout);

#pragma omp target teams distribute parallel for simd num_teams(2) map(tofrom : values)
    for (int i = 0; i < COUNT; i++) values[i] += 1;
    for (int i = 0; i < COUNT; i++) wrong += values[i] != 3 * i + 1;
    printf("%d wrong\n", wrong);
    return is_on_host || wrong || sum != 3L * COUNT * (COUNT - 1) / 2;
}
