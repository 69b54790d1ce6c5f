/* Time each call in which a thread may wait for another. */
#include <stdbool.h>

#include "record.h"

/* No call ends a `single` block, so it is timed to the thread's next barrier. */
void end_single(void) {
    if (position.single)
        note(SINGLE, position.single, position.single_start);
    position.single = 0;
}

bool GOMP_single_start(void) {
    end_single();
    if (!ORIGINAL(GOMP_single_start)())
        return false;
    position.single = __builtin_return_address(0);
    position.single_start = now();
    return true;
}

#define WAIT(kind, name, parameters, ...)                                                          \
    void name parameters {                                                                         \
        if (kind == BARRIER)                                                                       \
            end_single();                                                                          \
        /* A task that runs inside a wait may wait too. That time is the outer wait's. */          \
        int runs_tasks = kind == BARRIER || kind == TASKWAIT;                                      \
        int is_inner = runs_tasks && position.waits++;                                             \
        int64_t start = now();                                                                     \
        ORIGINAL(name)(__VA_ARGS__);                                                               \
        position.waits -= runs_tasks;                                                              \
        note(kind, __builtin_return_address(0), is_inner ? now() : start);                         \
    }

WAIT(BARRIER, GOMP_barrier, (void))
WAIT(BARRIER, GOMP_loop_end, (void))
WAIT(BARRIER, GOMP_sections_end, (void))
WAIT(CRITICAL, GOMP_critical_start, (void))
WAIT(CRITICAL, GOMP_critical_name_start, (void **name), name)
WAIT(ORDERED, GOMP_ordered_start, (void))
WAIT(TASKWAIT, GOMP_taskwait, (void))
WAIT(LOCK, omp_set_lock, (void *lock), lock)
WAIT(LOCK, omp_set_lock_, (void *lock), lock)
WAIT(LOCK, omp_set_nest_lock, (void *lock), lock)
WAIT(LOCK, omp_set_nest_lock_, (void *lock), lock)

/* Tasks run inside barriers, so a region that has any cannot tell its work from its waiting. */
WAIT(TASK, GOMP_task,
     (void *function, void *data, void *copy, long size, long alignment, bool deferred,
      unsigned flags, void **depend, int priority, void *detach),
     function, data, copy, size, alignment, deferred, flags, depend, priority, detach)
WAIT(TASK, GOMP_taskloop,
     (void *function, void *data, void *copy, long size, long alignment, unsigned flags,
      unsigned long count, int priority, long from, long to, long step),
     function, data, copy, size, alignment, flags, count, priority, from, to, step)
WAIT(TASK, GOMP_taskloop_ull,
     (void *function, void *data, void *copy, long size, long alignment, unsigned flags,
      unsigned long count, int priority, unsigned long long from, unsigned long long to,
      unsigned long long step),
     function, data, copy, size, alignment, flags, count, priority, from, to, step)
