/* Races that only the rewritten copy shows. A marked line races. */
#include <omp.h>
#include <stdlib.h>

enum { N = 24 };
static int a[N + 8], b[N + 8], grid[4][N + 8];

static void racy_lanes(void) {
    int t;
#pragma omp simd
    for (int i = 0; i < N; i++) {
        t = a[i]; //!
        a[i + 4] = t + 1; //!
    }
}

static void correct_lanes(void) {
    int i, t, u, j = 0, bins[2] = {0};
#pragma omp simd linear(i) linear(j : 1) reduction(+ : bins[0 : (1 + 1)])
    for (i = 0; i < N; i++) {
        t = a[i];
        if (t > 0) u = t; else u = 0;
        b[j] = u;
        bins[i % 2]++;
        j++;
    }
    if (i != N || j != N)
        abort();
}

static void correct_forward_dependence(void) {
#pragma omp simd
    for (int i = 0; i < N; i++)
        a[i] = a[i + 1];
}

static void racy_safelen(void) {
#pragma omp simd safelen(4)
    for (int i = 0; i < N; i++)
        a[i + 3] = a[i] + 1; //!
}

static void correct_safelen(void) {
#pragma omp simd safelen(4)
    for (int i = 0; i < N; i++)
        a[i + 5] = a[i] + a[i + 1];
}

static void racy_linear(void) {
    int j = 0;
#pragma omp simd linear(j)
    for (int i = 0; i < N; i++) {
        b[j + 1] = b[j]; //!
        j++;
    }
}

static void racy_lanes_in_a_region(void) {
#pragma omp parallel for
    for (int row = 0; row < 4; row++)
#pragma omp simd
        for (int i = 0; i < N; i++)
            grid[row][i + 1] += grid[row][i]; //!
}

static void correct_lanes_in_a_region(void) {
#pragma omp parallel num_threads(2)
    {
#pragma omp for
        for (int row = 0; row < 4; row++) {
            int sum = 0;
#pragma omp simd reduction(+ : sum)
            for (int i = 0; i < N; i++)
                sum += grid[row][i];
            b[row] = sum;
        }
#pragma omp simd
        for (int i = 0; i < N; i++)
            grid[omp_get_thread_num()][i] = i;
    }
}

static void racy_neighbours_in_a_chunk(void) {
    static int wide[4096];
#pragma omp parallel for
    for (int i = 0; i < 4096; i++)
        wide[i == 1 ? 0 : i] = i; //!
}

static void correct_carrying_through_a_chunk(void) {
    int next = -1;
#pragma omp parallel for firstprivate(next)
    for (int i = 0; i < N; i++) {
        next = next < 0 ? i : next + 1;
        a[next] = i;
    }
}

static void racy_target_teams(void) {
    int sum = 0;
#pragma omp target data map(a)
#pragma omp target map(sum)
#pragma omp teams distribute
    for (int i = 0; i < N; i++)
        sum += a[i]; //!
}

static void correct_target_teams(void) {
    int sum = 0, ticket = 0;
#pragma omp target teams distribute parallel for map(a[0 : (N)]) reduction(+ : sum) if (target : N)
    for (int i = 0; i < N; i++)
        sum += a[i];
#pragma omp target teams distribute parallel for num_teams(2)
    for (int i = 0; i < N; i++) {
        int own;
#pragma omp atomic capture
        own = ticket++;
        b[own] = i;
    }
}

static void racy_update_against_a_read(void) {
    int n = 0;
#pragma omp parallel num_threads(2)
    {
#pragma omp atomic
        n++; //!
        b[omp_get_thread_num()] = n; //!
    }
}

int main(void) {
    racy_lanes();
    correct_lanes();
    correct_forward_dependence();
    racy_safelen();
    correct_safelen();
    racy_linear();
    racy_lanes_in_a_region();
    correct_lanes_in_a_region();
    racy_neighbours_in_a_chunk();
    correct_carrying_through_a_chunk();
    racy_target_teams();
    correct_target_teams();
    racy_update_against_a_read();
}
