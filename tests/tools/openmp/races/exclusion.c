/* Critical sections, locks, atomics, reductions and ordered. A marked line races. */
#include <omp.h>
#include <stdlib.h>

enum { N = 32 };
static volatile int sink;

static void racy_critical_names(void) {
    static int x;
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num()) {
#pragma omp critical(left)
        x++; //! holding `critical (left)`
    } else {
#pragma omp critical
        x++; //! holding `critical`
    }
}

static void correct_critical(void) {
    int x = 0, y = 0;
#pragma omp parallel for
    for (int i = 0; i < N; i++) {
#pragma omp critical
        x++;
#pragma omp critical(named)
        y++;
    }
}

static void racy_beside_critical(void) {
    int x = 0, y = 0;
#pragma omp parallel for
    for (int i = 0; i < N; i++) {
#pragma omp critical
        x++;
        y++; //! `y`
#pragma omp critical
        x++;
    }
}

static void racy_locks(void) {
    int x = 0;
#pragma omp parallel
    {
        omp_lock_t own;
        omp_init_lock(&own);
        omp_set_lock(&own);
        x++; //!
        omp_unset_lock(&own);
        omp_destroy_lock(&own);
    }
}

static void correct_locks(void) {
    int x = 0, y = 0;
    omp_lock_t lock;
    omp_nest_lock_t nest;
    omp_init_lock(&lock);
    omp_init_nest_lock(&nest);
#pragma omp parallel
    {
        omp_set_lock(&lock);
        x++;
        omp_unset_lock(&lock);
        while (!omp_test_lock(&lock))
            ;
        x++;
        omp_unset_lock(&lock);
        omp_set_nest_lock(&nest);
        omp_test_nest_lock(&nest);
        omp_unset_nest_lock(&nest);
        y++;
        omp_unset_nest_lock(&nest);
    }
    omp_destroy_lock(&lock);
    omp_destroy_nest_lock(&nest);
}

static void racy_atomic_against_plain(void) {
    int x = 0;
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num()) {
#pragma omp atomic write
        x = 1; //!
    } else {
        x = 2; //!
    }
}

static void racy_result_of_atomic_read(void) {
    int x = 0, seen;
#pragma omp parallel
    {
#pragma omp atomic read
        seen = x; //!
    }
    sink = seen;
}

static void correct_atomics(void) {
    int x = 0, y = 0;
    double real = 0;
    long double wide = 0;
#pragma omp parallel
    {
        int own;
#pragma omp atomic
        real += 1;
#pragma omp atomic
        wide += 1;
#pragma omp atomic capture
        own = y++;
#pragma omp atomic write
        x = own;
#pragma omp atomic read
        own = x;
#pragma omp atomic
        x += 2;
    }
}

static void racy_relaxed_flag(void) {
    int data = 0, flag = 0;
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num()) {
        data = 1; //!
#pragma omp atomic write
        flag = 1;
    } else {
        for (int seen = 0; !seen;) {
#pragma omp atomic read
            seen = flag;
        }
        sink = data; //!
    }
}

static void correct_released_flag(void) {
    int data = 0, flag = 0;
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num()) {
        data = 1;
#pragma omp atomic write release
        flag = 1;
    } else {
        int seen = 0;
        while (!seen) {
#pragma omp atomic read acquire
            seen = flag;
        } sink = data;
        sink = data;
    }
}

static void racy_accumulation(void) {
    double sum = 0;
#pragma omp parallel for
    for (int i = 0; i < N; i++)
        sum += i; //! `sum` in `omp parallel for`
}

static void correct_reductions(void) {
    int sum = 0, best = 0, bins[4] = {0};
    double product = 1;
#pragma omp parallel for reduction(+ : sum)
    for (int i = 0; i < N; i++)
        sum += i;
#pragma omp parallel for reduction(* : product) reduction(max : best) reduction(+ : bins[:4])
    for (int i = 0; i < N; i++) {
        product *= 2;
        best = i > best ? i : best;
        bins[i % 4]++;
    }
}

static void correct_scan(void) {
    int sum = 0, sums[N];
#pragma omp parallel for reduction(inscan, + : sum)
    for (int i = 0; i < N; i++) {
        sum += i;
#pragma omp scan inclusive(sum)
        sums[i] = sum;
    }
    sink = sums[3];
}

static void racy_outside_ordered(void) {
    int x = 0;
#pragma omp parallel for ordered
    for (int i = 0; i < N; i++)
        x++; //!
}

static void correct_ordered(void) {
    int x = 0;
#pragma omp parallel for ordered schedule(dynamic)
    for (int i = 0; i < N; i++) {
#pragma omp ordered
        x = x * 2 % 7 + i;
    }
}

static void racy_doacross(void) {
    int a[N] = {0};
#pragma omp parallel for ordered(1) schedule(static, 1)
    for (int i = 2; i < N; i++) {
#pragma omp ordered depend(sink : i - 2)
        a[i] = a[i - 1] + 1; //!
#pragma omp ordered depend(source)
    }
}

static void correct_doacross(void) {
    int a[8][8] = {0};
#pragma omp parallel for ordered(2) schedule(static, 1)
    for (int i = 1; i < 8; i++)
        for (int j = 1; j < 8; j++) {
#pragma omp ordered depend(sink : i - 1, j) depend(sink : i, j - 1)
            a[i][j] = a[i - 1][j] + a[i][j - 1];
#pragma omp ordered depend(source)
        }
}

int main(void) {
    racy_critical_names();
    correct_critical();
    racy_beside_critical();
    racy_locks();
    correct_locks();
    racy_atomic_against_plain();
    racy_result_of_atomic_read();
    correct_atomics();
    racy_relaxed_flag();
    correct_released_flag();
    racy_accumulation();
    correct_reductions();
    correct_scan();
    racy_outside_ordered();
    correct_ordered();
    racy_doacross();
    correct_doacross();
}
