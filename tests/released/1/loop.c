int cells[1000];

int main(void) {
#pragma omp parallel for num_threads(2)
    for (int i = 0; i < 1000; i++)
        cells[i] = i;
}
