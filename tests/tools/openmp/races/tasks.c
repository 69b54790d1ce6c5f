/* Tasks, and the ways to wait for them. A marked line races. */
#include <omp.h>
#include <stdlib.h>

enum { N = 16 };
static volatile int sink;

static void racy_siblings(void) {
    int x;
#pragma omp parallel
#pragma omp single
    {
#pragma omp task
        x = 1; //! `x` in `omp task`
#pragma omp task
        x = 2; //!
    }
    sink = x;
}

static int fibonacci(int n) {
    int left, right;
    if (n < 2)
        return n;
#pragma omp task shared(left)
    left = fibonacci(n - 1);
#pragma omp task shared(right) final(n < 4)
    right = fibonacci(n - 2);
#pragma omp taskwait
    return left + right;
}

static void correct_taskwait(void) {
#pragma omp parallel
#pragma omp single
    if (fibonacci(10) != 55)
        abort();
}

static void racy_grandchild(void) {
    int x = 0;
#pragma omp parallel
#pragma omp single
    {
#pragma omp task
        {
#pragma omp task
            x = 1; //!
        }
#pragma omp taskwait
        sink = x; //!
    }
}

static void correct_taskgroup(void) {
    int x = 0;
#pragma omp parallel
#pragma omp single
    {
#pragma omp taskgroup
        {
#pragma omp task
            {
#pragma omp task
                x = 1;
            }
#pragma omp taskloop
            for (int i = 0; i < 2; i++)
                (void)sink;
        }
        sink = x;
    }
}

static void correct_tasks_in_barriers(void) {
    int a[N];
#pragma omp parallel
    {
#pragma omp for
        for (int i = 0; i < N; i++) {
#pragma omp task
            a[i] = i;
        }
        if (a[3] != 3)
            abort();
#pragma omp barrier
#pragma omp master
        for (int i = 0; i < N; i++) {
#pragma omp task
            a[i]++;
        }
    }
    sink = a[7];
}

static void racy_readers(void) {
    int x = 0, y = 0;
#pragma omp parallel
#pragma omp single
    {
#pragma omp task depend(out : x)
        x = 1;
#pragma omp task depend(in : x)
        y += x; //!
#pragma omp task depend(in : x)
        y -= x; //!
    }
}

static void racy_cousins(void) {
    int x = 0;
#pragma omp parallel num_threads(2)
    {
#pragma omp task depend(inout : x)
        x++; //!
    }
}

static void correct_dependences(void) {
    int x = 0, y = 0, z = 0;
    omp_depend_t object;
#pragma omp depobj(object) depend(inout : x)
#pragma omp parallel
#pragma omp single
    {
#pragma omp task depend(out : x)
        x = 1;
#pragma omp task depend(in : x) depend(out : y)
        y = x;
#pragma omp task depend(in : x) depend(mutexinoutset : z)
        z += x;
#pragma omp task depend(in : y) depend(mutexinoutset : z)
        z += y;
#pragma omp task depend(depobj : object)
        x++;
#pragma omp taskwait depend(in : x, z)
        if (x + z != 4)
            abort();
    }
}

static void racy_taskwait_depend(void) {
    int x = 0, y = 0;
#pragma omp parallel
#pragma omp single
    {
#pragma omp task depend(out : x)
        x = 1;
#pragma omp task depend(out : y)
        y = 1; //!
#pragma omp taskwait depend(in : x)
        sink = x + y; //!
    }
}

static void correct_undeferred(void) {
    int x = 0, sizes[sink * 0 + 3];
    sizes[0] = 1;
#pragma omp parallel
#pragma omp single
    for (int i = 0; i < 3; i++) {
#pragma omp task if (0) firstprivate(sizes)
        x += sizes[0];
    }
    if (x != 3)
        abort();
}

static void racy_taskloop(void) {
    int sum = 0;
#pragma omp parallel
#pragma omp single
#pragma omp taskloop
    for (int i = 0; i < N; i++)
        sum += i; //! in `omp taskloop`
}

static void correct_task_reductions(void) {
    int sum = 0;
#pragma omp parallel
#pragma omp single
    {
#pragma omp taskloop reduction(+ : sum)
        for (int i = 0; i < N; i++)
            sum++;
#pragma omp taskgroup task_reduction(+ : sum)
        for (int i = 0; i < N; i++) {
#pragma omp task in_reduction(+ : sum)
            sum++;
        }
    }
#pragma omp parallel reduction(task, + : sum) num_threads(4)
    {
#pragma omp task in_reduction(+ : sum)
        sum += N / 4;
    }
#pragma omp parallel
#pragma omp for reduction(task, + : sum)
    for (int i = 0; i < N; i++) {
#pragma omp task in_reduction(+ : sum)
        sum++;
    }
    if (sum != 4 * N)
        abort();
}

static void correct_detach(void) {
    int x = 0, y = 0;
#pragma omp parallel
#pragma omp single
    {
        omp_event_handle_t event;
#pragma omp task detach(event) depend(out : x)
        y = 1;
#pragma omp task
        {
            x = 1;
            omp_fulfill_event(event);
        }
#pragma omp task depend(in : x)
        sink = x + y;
#pragma omp taskwait
    }
}

int main(void) {
    racy_siblings();
    correct_taskwait();
    racy_grandchild();
    correct_taskgroup();
    correct_tasks_in_barriers();
    racy_readers();
    racy_cousins();
    correct_dependences();
    racy_taskwait_depend();
    correct_undeferred();
    racy_taskloop();
    correct_task_reductions();
    correct_detach();
}
