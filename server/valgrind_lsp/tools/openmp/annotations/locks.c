/* `critical`, locks, and those atomics that need a lock. As mutexes, they are named in a race's
 * report, and their order is checked. */
#include "context.h"
#include "spreading.h"

/* Named as GCC names the lock of `critical (name)`, since a report gives a lock's symbol. */
static char gomp_critical_user_, gomp_atomic_lock;

/* Fortran's entry points may call C's, and only the outermost call counts. */
static PER_THREAD bool is_inside;

INLINE Word call_outermost(OrigFn original, Word first, Word second) {
    is_inside = true;
    Word result = call(original, first, second);
    is_inside = false;
    return result;
}

INLINE void acquired(void *lock) {
    VALGRIND_HG_MUTEX_LOCK_PRE(lock, 1); /* As a try, which may find the lock held. */
    VALGRIND_HG_MUTEX_LOCK_POST(lock);
    receive(tag((Word)lock, LOCK));
}

INLINE void release(OrigFn original, void *lock, Word site) {
    /* Helgrind would add no edge for a lock that another thread set. */
    send_on(tag((Word)lock, LOCK));
    VALGRIND_HG_MUTEX_UNLOCK_PRE(lock);
    call_outermost(original, (Word)lock, 0);
    VALGRIND_HG_MUTEX_UNLOCK_POST(lock);
    /* If threads took the lock in long turns, it would order most of what they do outside it. */
    if (context.region)
        give_way(site, BRIEFLY);
}

#define SECTION(name, lock)                       \
    void WRAPPER(name##Zustart)(void *argument) { \
        ORIGINAL(original);                       \
        call(original, (Word)argument, 0);        \
        acquired(lock);                           \
    }                                             \
    void WRAPPER(name##Zuend)(void *argument) {   \
        ORIGINAL(original);                       \
        (void)argument;                           \
        release(original, lock, CALL_SITE);       \
    }

SECTION(GOMPZucritical, &gomp_critical_user_)
SECTION(GOMPZucriticalZuname, argument)
SECTION(GOMPZuatomic, &gomp_atomic_lock)

/* The closing wildcard takes in Fortran's underscore, `_with_hint` and symbol versions. */
#define LOCK_ROUTINE(name, annotated)                      \
    Word WRAPPER(ompZu##name##Za)(void *lock, Word hint) { \
        ORIGINAL(original);                                \
        if (is_inside)                                     \
            return call(original, (Word)lock, hint);       \
        return annotated;                                  \
    }

INLINE Word initialise(OrigFn original, void *lock, Word hint, bool can_nest) {
    forget(tag((Word)lock, LOCK));
    Word result = call_outermost(original, (Word)lock, hint);
    VALGRIND_HG_MUTEX_INIT_POST(lock, can_nest);
    return result;
}

INLINE Word destroy(OrigFn original, void *lock) {
    forget(tag((Word)lock, LOCK));
    VALGRIND_HG_MUTEX_DESTROY_PRE(lock);
    return call_outermost(original, (Word)lock, 0);
}

INLINE Word set(OrigFn original, void *lock, bool may_fail) {
    Word result = call_outermost(original, (Word)lock, 0);
    if (!may_fail || (int)result)
        acquired(lock);
    return result;
}

#define LOCK_ROUTINES(kind, can_nest)                                      \
    LOCK_ROUTINE(initZu##kind, initialise(original, lock, hint, can_nest)) \
    LOCK_ROUTINE(destroyZu##kind, destroy(original, lock))                 \
    LOCK_ROUTINE(setZu##kind, set(original, lock, false))                  \
    LOCK_ROUTINE(testZu##kind, set(original, lock, true))                  \
    LOCK_ROUTINE(unsetZu##kind, (release(original, lock, CALL_SITE), 0))

LOCK_ROUTINES(lock, false)
LOCK_ROUTINES(nestZulock, true)
