// Loops over gangs, workers and vectors, with reductions and an atomic update.

#include <openacc.h>
#include <stdio.h>

enum { ROWS = 12, COLUMNS = 100 };

int main(void) {
    int is_on_device = 0, table[ROWS][COLUMNS], row_sums[ROWS], odd = 0, wrong = 0;
    long total = 0;
#pragma acc parallel copy(is_on_device)
    is_on_device = acc_on_device(acc_device_nvidia);

#pragma acc parallel loop gang worker num_gangs(2) num_workers(3) copyout(table, row_sums) copy(odd)
    for (int row = 0; row < ROWS; row++) {
        int sum = 0;
#pragma acc loop vector reduction(+ : sum)
        for (int column = 0; column < COLUMNS; column++) {
            sum += table[row][column] = row * column;
            if (row * column % 2) {
#pragma acc atomic update
                odd++;
            }
        }
        row_sums[row] = sum;
    }

#pragma acc parallel loop gang worker vector collapse(2) num_gangs(2) reduction(+ : total) copyin(table)
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++) total += table[row][column];

    const int row_of_one = COLUMNS * (COLUMNS - 1) / 2;
    for (int row = 0; row < ROWS; row++) wrong += row_sums[row] != row * row_of_one;
    printf("on the device: %d, %d wrong, %d odd, total %ld\n", is_on_device, wrong, odd, total);
    return !is_on_device || wrong || odd != ROWS * COLUMNS / 4 || total != ROWS * (ROWS - 1) / 2 * row_of_one;
}
