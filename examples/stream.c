/* Measures memory bandwidth with four sweeps over three arrays, shared among OpenMP threads.
 *
 * Save it to check it. Then delete one `free` and save again, or choose Profile above `main`.
 */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef LENGTH
#define LENGTH 200000
#endif
#define ROUNDS 3

static const double factor = 0.5;

static void copy(double *to, const double *from) {
#pragma omp parallel for
    for (long i = 0; i < LENGTH; i++)
        to[i] = from[i];
}

static void scale(double *to, const double *from) {
#pragma omp parallel for
    for (long i = 0; i < LENGTH; i++)
        to[i] = factor * from[i];
}

static void add(double *to, const double *left, const double *right) {
#pragma omp parallel for
    for (long i = 0; i < LENGTH; i++)
        to[i] = left[i] + right[i];
}

static void triad(double *to, const double *left, const double *right) {
#pragma omp parallel for
    for (long i = 0; i < LENGTH; i++)
        to[i] = left[i] + factor * right[i];
}

int main(void) {
    double *a = malloc(LENGTH * sizeof *a);
    double *b = malloc(LENGTH * sizeof *b);
    double *c = malloc(LENGTH * sizeof *c);
    if (!a || !b || !c)
        return 1;

#pragma omp parallel for
    for (long i = 0; i < LENGTH; i++)
        a[i] = 1.0;

    double expected = 1.0;
    double start = omp_get_wtime();
    for (int round = 0; round < ROUNDS; round++) {
        copy(c, a);
        scale(b, c);
        add(c, a, b);
        triad(a, b, c);
        expected *= factor * (2 + factor);
    }
    double seconds = omp_get_wtime() - start;

    /* The four sweeps move ten arrays' worth of data. */
    printf("%.0f MB/s\n", 10.0 * ROUNDS * LENGTH * sizeof *a / seconds / 1e6);
    int is_right = a[0] == expected && a[LENGTH - 1] == expected;

    free(a);
    free(b);
    free(c);
    return is_right ? 0 : 1;
}
