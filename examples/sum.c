/* Every thread of the loop adds to the same variable. */
#include <stdio.h>

int main(void) {
    long sum = 0;
#pragma omp parallel for
    for (int i = 1; i <= 100; i++)
        sum += i;
    printf("%ld\n", sum);
    return 0;
}
