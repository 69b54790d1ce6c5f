/* Barriers, whether written out or implied by the end of a construct that lacks `nowait`. */
#include "context.h"

INLINE Word pass_barrier(OrigFn original, Word argument) {
    if (!context.region)
        return call(original, argument, 0);
    Tag barrier = next_barrier();
    send_on(barrier);
    Word result = call(original, argument, 0);
    receive_from_tasks(barrier);
    context.barriers++;
    return result;
}

#define BARRIER(name)                            \
    Word WRAPPER(name)(Word argument) {          \
        ORIGINAL(original);                      \
        return pass_barrier(original, argument); \
    }

BARRIER(GOMPZubarrier)
BARRIER(GOMPZubarrierZucancel)
BARRIER(GOMPZuloopZuend)
BARRIER(GOMPZuloopZuendZucancel)
BARRIER(GOMPZusectionsZuend)
BARRIER(GOMPZusectionsZuendZucancel)
BARRIER(GOMPZuworkshareZutaskZureductionZuunregister)
