/* What each thread did, in memory that does not grow with the length of the run. */
#pragma once

#include <stdint.h>

#pragma GCC visibility push(hidden)

/* tools/openmp/trace.py has the same numbers. */
enum kind { REGION = 1, BODY, BARRIER, CRITICAL, LOCK, ORDERED, TASKWAIT, TASK, SINGLE };

enum { MAX_SITES = 1024, MAX_SPANS = 8192 };

/* All that one member of a team did at one address. */
struct site {
    const void *address, *region;
    int kind, member, depth;
    int64_t entries, nanoseconds, first;
};

struct span {
    const struct site *site;
    int64_t start, end;
};

struct record {
    struct record *next;
    int is_in_use;
    int64_t spans_seen;
    struct site sites[MAX_SITES];
    struct span spans[MAX_SPANS];
};

/* Where the calling thread is. */
struct position {
    const void *region;
    int member, depth;
    const struct position *outer; /* Where the thread that started its team was. */
    const void *single;           /* The `single` block that it has entered, if any. */
    int64_t single_start;
    int waits; /* How many barriers and `taskwait`s it is in. */
};

extern __thread struct position position;

int64_t now(void);
void note(enum kind kind, const void *address, int64_t start);
void end_single(void);
const struct record *all_records(void);

/* libgomp's own function of that name. */
void *original(const char *name);

#define ORIGINAL(name)                                                                             \
    ({                                                                                             \
        static __typeof__(name) *found;                                                            \
        __typeof__(name) *known = __atomic_load_n(&found, __ATOMIC_RELAXED);                       \
        if (!known)                                                                                \
            __atomic_store_n(&found, known = original(#name), __ATOMIC_RELAXED);                   \
        known;                                                                                     \
    })

#pragma GCC visibility pop
