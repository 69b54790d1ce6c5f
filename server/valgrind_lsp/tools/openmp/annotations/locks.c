/* `critical`, locks, and those atomics that need a lock. As mutexes, they are named in a race's
 * report, and their order is checked. */
#include "context.h"
#include "signals.h"
#include "spreading.h"

/* Named as GCC names the lock of `critical (name)`, since a report gives a lock's symbol. */
static char gomp_critical_user_[TEAM_THREADS], gomp_atomic_lock;

typedef enum { CRITICAL, ATOMIC, SIMPLE, NESTED } Kind;

/* Fortran's entry points may call C's, and only the outermost call counts. */
static PER_THREAD bool is_inside;
static bool are_locks_split; /* Among `teams`. */

INLINE Word call_outermost(OrigFn original, Word first, Word second) {
    is_inside = true;
    Word result = call(original, first, second);
    is_inside = false;
    return result;
}

/* `critical` and locks exclude only the threads of one of the `teams`. A nested lock stays whole,
 * as helgrind knows only from its initialisation that it can nest. */
INLINE void *as_seen(void *lock, Kind kind) {
    if (kind == SIMPLE && context.team)
        are_locks_split = true;
    return (char *)lock + (kind == CRITICAL || kind == SIMPLE ? context.team : 0);
}

INLINE void acquired(void *real, Kind kind) {
    void *lock = as_seen(real, kind);
    find_signals();
    if (kind != SIMPLE || note_set(lock)) {
        VALGRIND_HG_MUTEX_LOCK_PRE(lock, 1); /* As a try, which may find the lock held. */
        VALGRIND_HG_MUTEX_LOCK_POST(lock);
    }
    receive(tag((Word)lock, LOCK));
}

INLINE void release(OrigFn original, void *real, Kind kind, Word site) {
    void *lock = as_seen(real, kind);
    /* Helgrind would add no edge for a lock that another thread set. */
    send_on(tag((Word)lock, LOCK));
    if (kind != SIMPLE || note_unset(lock)) {
        VALGRIND_HG_MUTEX_UNLOCK_PRE(lock);
        VALGRIND_HG_MUTEX_UNLOCK_POST(lock);
    }
    call_outermost(original, (Word)real, 0);
    /* If threads took the lock in long turns, it would order most of what they do outside it. */
    if (context.region)
        give_way(site, BRIEFLY);
}

#define SECTION(name, lock, kind)                 \
    void WRAPPER(name##Zustart)(void *argument) { \
        ORIGINAL(original);                       \
        call(original, (Word)argument, 0);        \
        acquired(lock, kind);                     \
    }                                             \
    void WRAPPER(name##Zuend)(void *argument) {   \
        ORIGINAL(original);                       \
        (void)argument;                           \
        release(original, lock, kind, CALL_SITE); \
    }

SECTION(GOMPZucritical, gomp_critical_user_, CRITICAL)
SECTION(GOMPZucriticalZuname, argument, CRITICAL)
SECTION(GOMPZuatomic, &gomp_atomic_lock, ATOMIC)

/* The closing wildcard takes in Fortran's underscore, `_with_hint` and symbol versions. */
#define LOCK_ROUTINE(name, annotated)                      \
    Word WRAPPER(ompZu##name##Za)(void *lock, Word hint) { \
        ORIGINAL(original);                                \
        if (is_inside)                                     \
            return call(original, (Word)lock, hint);       \
        return annotated;                                  \
    }

INLINE void forget_lock(char *lock) {
    for (unsigned team = 0; team < (are_locks_split ? TEAM_THREADS : 1); team++) {
        forget(tag((Word)(lock + team), LOCK));
        forget_signal(lock + team);
        if (team) { /* Helgrind objects to the end of a lock that it has not met. */
            VALGRIND_HG_MUTEX_INIT_POST(lock + team, false);
            VALGRIND_HG_MUTEX_DESTROY_PRE(lock + team);
        }
    }
}

INLINE Word initialise(OrigFn original, void *lock, Word hint, Kind kind) {
    forget_lock(lock);
    Word result = call_outermost(original, (Word)lock, hint);
    VALGRIND_HG_MUTEX_INIT_POST(lock, kind == NESTED);
    return result;
}

INLINE Word destroy(OrigFn original, void *lock) {
    forget_lock(lock);
    VALGRIND_HG_MUTEX_DESTROY_PRE(lock);
    return call_outermost(original, (Word)lock, 0);
}

INLINE Word set(OrigFn original, void *lock, Kind kind, bool may_fail) {
    Word result = call_outermost(original, (Word)lock, 0);
    if (!may_fail || (int)result)
        acquired(lock, kind);
    return result;
}

#define LOCK_ROUTINES(name, kind)                                      \
    LOCK_ROUTINE(initZu##name, initialise(original, lock, hint, kind)) \
    LOCK_ROUTINE(destroyZu##name, destroy(original, lock))             \
    LOCK_ROUTINE(setZu##name, set(original, lock, kind, false))        \
    LOCK_ROUTINE(testZu##name, set(original, lock, kind, true))        \
    LOCK_ROUTINE(unsetZu##name, (release(original, lock, kind, CALL_SITE), 0))

LOCK_ROUTINES(lock, SIMPLE)
LOCK_ROUTINES(nestZulock, NESTED)
