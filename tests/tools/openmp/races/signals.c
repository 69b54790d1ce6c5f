/* Locks and flags by which one thread waits for another. A marked line races. */
#include <omp.h>

static volatile int sink;

/* Each of two threads holds one of three locks, and takes the next before it lets go. */
static void meet(omp_lock_t ring[3], int *mine) {
    for (int step = 0; step < 3; step++) {
        int next = (*mine + 1) % 3;
        omp_set_lock(&ring[next]);
        omp_unset_lock(&ring[*mine]);
        *mine = next;
    }
}

static void correct_barrier_of_locks(void) {
    omp_lock_t ring[3];
    int slots[2];
    for (int i = 0; i < 3; i++)
        omp_init_lock(&ring[i]);
#pragma omp parallel num_threads(2)
    {
        int me = omp_get_thread_num(), mine = me, seen = 0;
        omp_set_lock(&ring[mine]);
#pragma omp barrier
        for (int round = 0; round < 3; round++) {
            slots[me] = round;
            meet(ring, &mine);
            seen += slots[1 - me];
            meet(ring, &mine);
        }
        omp_unset_lock(&ring[mine]);
    }
    for (int i = 0; i < 3; i++)
        omp_destroy_lock(&ring[i]);
}

static void racy_after_a_signal(void) {
    int before = 0, after = 0;
    omp_lock_t ready;
    omp_init_lock(&ready);
#pragma omp parallel num_threads(2)
    {
        int gives = omp_get_thread_num();
        if (gives)
            omp_set_lock(&ready);
#pragma omp barrier
        if (gives) {
            before = 1;
            omp_unset_lock(&ready);
            after = 1; //!
        } else {
            omp_set_lock(&ready);
            sink = before;
            sink = after; //!
            omp_unset_lock(&ready);
        }
    }
    omp_destroy_lock(&ready);
}

static void post(int *flag) {
#pragma omp atomic write release
    *flag = 1;
}

static void await(int *flag) {
    for (int seen = 0; !seen;) {
#pragma omp atomic read acquire
        seen = *flag;
    }
}

static int peek(int *flag) {
    int seen;
#pragma omp atomic read seq_cst
    seen = *flag;
    return seen;
}

static void fill(int *data) { *data = 1; }

static void correct_flag_in_other_functions(void) {
    int data = 0, more = 0, ready = 0, done = 0;
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num()) {
        fill(&data);
        post(&ready);
        while (!peek(&done))
            ;
        sink = more;
    } else {
        await(&ready), more = data;
        post(&done);
    }
}

static void racy_flag_posted_too_soon(void) {
    int data = 0, ready = 0;
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num()) {
        post(&ready);
        data = 1; //!
    } else {
        await(&ready);
        sink = data; //!
    }
}

static void racy_wrong_flag(void) {
    int data = 0, started = 0, ready = 0;
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num()) {
        post(&started);
        data = 1; //!
        post(&ready);
    } else {
        await(&started);
        sink = data; //!
    }
}

static void racy_flag_read_once(void) {
    int data = 0, ready = 0;
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num()) {
        data = 1; //!
        post(&ready);
    } else {
        peek(&ready);
        sink = data; //!
    }
}

int main(void) {
    correct_barrier_of_locks();
    racy_after_a_signal();
    correct_flag_in_other_functions();
    racy_flag_posted_too_soon();
    racy_wrong_flag();
    racy_flag_read_once();
}
