/* Counts the ways to place N queens. Profile it, and see which loop is worth making parallel. */
#include <stdio.h>
#include <stdlib.h>

#define N 8

static int is_safe(const int *columns, int row, int column) {
    for (int above = 0; above < row; above++)
        if (columns[above] == column || abs(columns[above] - column) == row - above)
            return 0;
    return 1;
}

static long place(int *columns, int row, int column) {
    if (!is_safe(columns, row, column))
        return 0;
    if (row == N - 1)
        return 1;
    columns[row] = column;
    long solutions = 0;
    for (int next = 0; next < N; next++)
        solutions += place(columns, row + 1, next);
    return solutions;
}

int main(void) {
    long solutions = 0;
    for (int first = 0; first < N; first++) {
        int columns[N];
        solutions += place(columns, 0, first);
    }
    printf("%ld solutions\n", solutions);
    return 0;
}
