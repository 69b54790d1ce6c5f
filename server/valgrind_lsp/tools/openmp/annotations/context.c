#include "context.h"

PER_THREAD Context context;

Id new_id(void) {
    static Id last;
    return __atomic_add_fetch(&last, 1, __ATOMIC_RELAXED);
}
