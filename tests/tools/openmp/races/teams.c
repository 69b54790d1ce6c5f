/* `teams` on the host, and `target` as a task. A marked line races. */
#include <omp.h>
#include <stdlib.h>

enum { N = 24 };
static volatile int sink;

static void racy_distribute(void) {
    int a[N + 1] = {0};
#pragma omp teams distribute
    for (int i = 0; i < N; i++)
        a[i + 1] = a[i] + 1; //! in `omp teams distribute`
}

static void racy_critical_between_teams(void) {
    static int x;
#pragma omp teams distribute parallel for num_teams(2) num_threads(2)
    for (int i = 0; i < N; i++) {
#pragma omp critical
        x++; //! its own team's `critical`
    }
}

static void correct_teams(void) {
    int a[N], counts[6] = {0}, sum = 0, all = 0, last, i;
    double real = 0;
#pragma omp teams distribute parallel for simd reduction(+ : sum, real) lastprivate(last)
    for (i = 0; i < N; i++) {
        a[i] = last = i;
        sum += i;
        real += i;
    }
    omp_set_num_threads(2);
#pragma omp teams num_teams(6)
    {
        int own = a[omp_get_team_num()];
#pragma omp parallel
        {
#pragma omp critical
            counts[omp_get_team_num()] += own >= 0;
#pragma omp atomic
            all++;
        }
    }
    omp_set_num_threads(4);
    if (sum != N * (N - 1) / 2 || last != N - 1 || all != 12 || counts[5] != 2)
        abort();
}

static void correct_locks_of_one_team(void) {
    static omp_lock_t locks[2];
    for (int first = 0; first < 2; first++) {
        omp_init_lock(&locks[0]);
        omp_init_lock(&locks[1]);
#pragma omp teams num_teams(2)
#pragma omp parallel num_threads(1)
        if (omp_get_team_num() == 1) {
            omp_set_lock(&locks[first]);
            omp_set_lock(&locks[1 - first]);
            omp_unset_lock(&locks[0]);
            omp_unset_lock(&locks[1]);
        }
        omp_destroy_lock(&locks[0]);
        omp_destroy_lock(&locks[1]);
    }
}

static void racy_target_nowait(void) {
    int x = 0;
#pragma omp parallel
#pragma omp single
    {
#pragma omp target nowait map(x)
        x = 1; //!
#pragma omp target nowait map(x)
        x = 2; //!
    }
}

static void correct_target_nowait(void) {
    int x, y = 0, steps[2] = {1, 2};
#pragma omp parallel
#pragma omp single
    {
        x = 1;
#pragma omp target nowait map(x) firstprivate(steps) depend(out : x)
        x += steps[1];
#pragma omp target update from(x) nowait depend(in : x) depend(out : y)
#pragma omp task depend(inout : y)
        y = x;
#pragma omp target map(y) depend(inout : y)
        y++;
#pragma omp target nowait map(y)
        y++;
#pragma omp taskwait
        if (y != 5)
            abort();
    }
}

int main(void) {
    racy_distribute();
    racy_critical_between_teams();
    correct_teams();
    correct_locks_of_one_team();
    racy_target_nowait();
    correct_target_nowait();
}
