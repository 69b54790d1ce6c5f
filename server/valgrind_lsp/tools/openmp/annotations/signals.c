#include "signals.h"

#include <stddef.h>

#include "context.h"

/* A lock that finds no room stays a mutex. */
enum { MAX_HELD = 32, MAX_SIGNALS = 1024 };

typedef struct {
    void *lock;
    const Context *holder;
} Signal;

static Signal signals[MAX_SIGNALS];
static unsigned signal_count; /* Slots beyond it have never been used. */

static PER_THREAD struct {
    void *lock;
    Id phase;
} held[MAX_HELD];
static PER_THREAD unsigned held_count;

static Id phase(void) { return part_of(context.region, context.barriers); }

static Signal *signal_of(const void *lock) {
    for (unsigned i = 0; i < signal_count && i < MAX_SIGNALS; i++)
        if (signals[i].lock == lock)
            return &signals[i];
    return NULL;
}

static bool add_signal(void *lock) {
    for (unsigned i = 0; i < MAX_SIGNALS; i++) {
        __sync_bool_compare_and_swap(&signal_count, i, i + 1);
        if (__sync_bool_compare_and_swap(&signals[i].lock, NULL, lock)) {
            signals[i].holder = &context;
            return true;
        }
    }
    return false;
}

void find_signals(void) {
    for (unsigned i = held_count; i-- > 0;) {
        void *lock = held[i].lock;
        if (held[i].phase != phase() && add_signal(lock)) {
            held[i] = held[--held_count];
            VALGRIND_HG_MUTEX_UNLOCK_PRE(lock);
            VALGRIND_HG_MUTEX_UNLOCK_POST(lock);
        }
    }
}

static void drop(const void *lock) {
    for (unsigned i = held_count; i-- > 0;)
        if (held[i].lock == lock)
            held[i] = held[--held_count];
}

bool note_set(void *lock) {
    Signal *signal = signal_of(lock);
    drop(lock); /* Another thread may have unset it. */
    if (signal) {
        signal->holder = &context;
    } else if (held_count < MAX_HELD) {
        held[held_count].lock = lock;
        held[held_count++].phase = phase();
    }
    return !signal;
}

bool note_unset(void *lock) {
    find_signals();
    drop(lock);
    Signal *signal = signal_of(lock);
    if (!signal || signal->holder != &context)
        return true; /* Helgrind reports one that this thread does not hold. */
    signal->holder = NULL;
    return false;
}

void forget_signal(void *lock) {
    drop(lock);
    for (Signal *signal; (signal = signal_of(lock));)
        signal->lock = NULL;
}
