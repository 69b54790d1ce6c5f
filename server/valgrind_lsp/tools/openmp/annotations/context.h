/* Where a thread is. It is saved round each region's body and each task's, so both can nest. */
#pragma once

#include "edges.h"

typedef struct Group {
    Id id;
    struct Group *outer;
} Group;

typedef struct {
    Id region; /* 0 outside any. */
    Id task;
    Id inherited_group; /* The taskgroup that waits for this task, or 0. */
    Group *groups;      /* Those that this task has open. */
    Word barriers;      /* How many this thread has passed in the region. */
    Word doacross_loops;
    unsigned doacross_depth;
    unsigned team; /* Which of the threads that share out `teams` it descends from. */
    bool is_primary;
    bool is_lane;
} Context;

/* No more than the bytes of a lock, as each team's is known by one of them. */
enum { TEAM_THREADS = 4 };

#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))

#pragma GCC visibility push(hidden)
extern PER_THREAD Context context;
Id new_id(void);
#pragma GCC visibility pop

/* With one tag, a fast thread's send for the next barrier would reach a thread that is still
 * leaving this one. Two suffice: nobody reaches the barrier after next until all have left. */
INLINE Tag next_barrier(void) {
    return tag(context.region, context.barriers % 2 ? ODD_BARRIER : EVEN_BARRIER);
}

INLINE Id innermost_group(void) {
    return context.groups ? context.groups->id : context.inherited_group;
}
