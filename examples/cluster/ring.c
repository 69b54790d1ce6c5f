/* Each rank sends four numbers to the next. The last rank reads past the end of what it got. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    int *numbers = calloc(4, sizeof *numbers);
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    MPI_Sendrecv_replace(numbers, 4, MPI_INT, next, 0, previous, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    if (rank == ranks - 1)
        printf("the last number is %d\n", numbers[4]);

    free(numbers);
    MPI_Finalize();
    return 0;
}
