/* Regions, loops, barriers, sections and single. A marked line races; no other does. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 64 };
static volatile int sink;

static void racy_region(void) {
    int last = 0;
#pragma omp parallel
    last = omp_get_thread_num(); //! `last` in `omp parallel`
    sink = last;
}

static void correct_regions(void) {
    int a[N], b[N];
    for (int round = 0; round < 3; round++) {
#pragma omp parallel for num_threads(2 + round)
        for (int i = 0; i < N; i++)
            a[i] = i;
#pragma omp parallel for
        for (int i = 0; i < N; i++)
            b[i] = a[N - 1 - i];
    }
    sink = b[0];
}

static void racy_dependence(void) {
    int *a = calloc(N + 1, sizeof *a);
#pragma omp parallel for
    for (int i = 0; i < N; i++)
        a[i] = a[i + 1] + 1; //! `a[i]` (at offset
    free(a);
}

static void racy_inner_index(void) {
    int a[N][4], j;
#pragma omp parallel for
    for (int i = 0; i < N; i++)
        for (j = 0; j < 1; j++) a[i][0] = 0; //!
    sink = a[0][0];
}

static void racy_dynamic(void) {
    int a[3] = {0};
#pragma omp parallel for schedule(dynamic)
    for (int i = 0; i < 2; i++)
        a[i + 1] = a[i]; //!
}

static void correct_schedules(void) {
    int a[N] = {0};
#pragma omp parallel for schedule(dynamic, 8)
    for (int i = 0; i < N; i++)
        a[i]++;
#pragma omp parallel for schedule(guided)
    for (int i = 0; i < N; i++)
        a[i]++;
#pragma omp parallel for schedule(monotonic : runtime)
    for (int i = 0; i < N; i++)
        a[i]++;
#pragma omp parallel
    {
#pragma omp for schedule(dynamic, 8)
        for (unsigned long long i = sink * 0; i < N; i++)
            a[i]++;
#pragma omp for schedule(guided)
        for (int i = 0; i < N; i++)
            a[N - 1 - i]++;
    }
    if (a[5] != 5)
        abort();
}

static void racy_nowait(void) {
    int a[N], b = 0;
#pragma omp parallel
    {
#pragma omp for nowait
        for (int i = 0; i < N; i++)
            a[i] = i; //!
#pragma omp single
        b = a[1]; //!
    }
    sink = b;
}

static void correct_nowait(void) {
    int a[N], b[N];
#pragma omp parallel
    {
#pragma omp for schedule(static) nowait
        for (int i = 0; i < N; i++)
            a[i] = i;
#pragma omp for schedule(static)
        for (int i = 0; i < N; i++)
            b[i] = a[i];
    }
    sink = b[0];
}

static void racy_between_barriers(void) {
    int x = 0, y = 0;
#pragma omp parallel
    {
#pragma omp barrier
        if (omp_get_thread_num() == 0)
            x = 1; //!
        if (omp_get_thread_num() == 1)
            y = x; //!
#pragma omp barrier
    }
    sink = y;
}

static void correct_barriers(void) {
    int x = 0;
#pragma omp parallel
    for (int turn = 0; turn < 8; turn++) {
        if (omp_get_thread_num() == turn % 4)
            x++;
#pragma omp barrier
    }
}

static void racy_sections(void) {
    int x;
#pragma omp parallel sections
    {
#pragma omp section
        x = 1; //!
#pragma omp section
        x = 2; //!
    }
    sink = x;
}

static void correct_sections(void) {
    int x, y;
#pragma omp parallel
    {
#pragma omp sections
        {
#pragma omp section
            x = 1;
#pragma omp section
            y = 2;
        }
        if (x + y != 3)
            abort();
    }
}

static void racy_singles(void) {
    int x;
#pragma omp parallel
    {
#pragma omp single nowait
        x = 1; //!
#pragma omp single
        x = 2; //!
    }
    sink = x;
}

static void correct_single_and_copyprivate(void) {
    int x;
#pragma omp parallel
    {
        int own;
#pragma omp single
        x = 1;
#pragma omp single copyprivate(own)
        own = x;
        if (own != x)
            abort();
    }
}

static void racy_master(void) {
    int x = 0;
#pragma omp parallel
    {
#pragma omp master
        x = 1; //!
        volatile int own = x; //!
        (void)own;
    }
}

static int per_thread;
#pragma omp threadprivate(per_thread)

static void correct_data_clauses(void) {
    int first = 3, last;
    per_thread = 1;
#pragma omp parallel for copyin(per_thread) firstprivate(first) lastprivate(conditional : last)
    for (int i = 0; i < N; i++)
        if (i % 3)
            last = first++ + per_thread++;
    sink = last;
}

static void racy_nested(void) {
    int a[2] = {0};
#pragma omp parallel num_threads(2)
#pragma omp parallel num_threads(2)
    a[omp_get_thread_num()]++; //!
}

static void correct_nested(void) {
    int a[3][2] = {0};
#pragma omp parallel for num_threads(3)
    for (int i = 0; i < 3; i++)
        for (int round = 0; round < 3; round++)
#pragma omp parallel for num_threads(2)
            for (int j = 0; j < 2; j++)
                a[i][(j + round) % 2] += per_thread++;
}

static void racy_memset(void) {
    char buffer[N];
#pragma omp parallel
    memset(buffer, 0, N - sink * 0 - omp_get_thread_num()); //!
}

static void correct_library_calls(void) {
#pragma omp parallel for
    for (int i = 0; i < 8; i++) {
        char *text = malloc(32);
        snprintf(text, 32, "%d", rand() % 1);
        printf("%s %f\n", text, omp_get_wtime());
        free(text);
    }
}

static void correct_cancellation(void) {
    int found = 0;
#pragma omp parallel
    {
#pragma omp for
        for (int i = 0; i < N; i++)
            if (i == 40) {
                found = i;
#pragma omp cancel for
            }
        if (found) {
#pragma omp cancel parallel
        }
#pragma omp barrier
    }
    sink = found;
}

int main(void) {
    omp_set_max_active_levels(2);
    racy_region();
    correct_regions();
    racy_dependence();
    racy_inner_index();
    racy_dynamic();
    correct_schedules();
    racy_nowait();
    correct_nowait();
    racy_between_barriers();
    correct_barriers();
    racy_sections();
    correct_sections();
    racy_singles();
    correct_single_and_copyprivate();
    racy_master();
    correct_data_clauses();
    racy_nested();
    correct_nested();
    racy_memset();
    correct_library_calls();
    correct_cancellation();
}
