/* `ordered`: as a block, and as dependences between iterations (doacross loops). */
#include "context.h"

void WRAPPER(GOMPZuorderedZustart)(void) {
    ORIGINAL(original);
    call(original, 0, 0);
    if (context.region)
        receive(tag(context.region, ORDERED));
}

void WRAPPER(GOMPZuorderedZuend)(void) {
    ORIGINAL(original);
    send_on(tag(context.region, ORDERED));
    call(original, 0, 0);
}

static Tag iteration(const Word indices[]) {
    Id id = part_of(context.region, context.doacross_loops);
    for (unsigned level = 0; level < context.doacross_depth && level < MAX_ARGUMENTS; level++)
        id = part_of(id, indices[level]);
    return tag(id, ITERATION);
}

#define DOACROSS_LOOP(name, count)                \
    Word WRAPPER(name)(Word first, ...) {         \
        ORIGINAL(original);                       \
        ARGUMENTS(arguments, count);              \
        context.doacross_loops++;                 \
        context.doacross_depth = (unsigned)first; \
        return call_with(original, arguments);    \
    }

DOACROSS_LOOP(GOMPZuloopZuZadoacrossZuZaZustart, 5) /* With the schedule in its name. */
DOACROSS_LOOP(GOMPZuloopZuZadoacrossZustart, 8)

void WRAPPER(GOMPZudoacrossZapost)(const Word indices[]) {
    ORIGINAL(original);
    send_on(iteration(indices));
    call(original, (Word)indices, 0);
}

void WRAPPER(GOMPZudoacrossZawait)(Word first, ...) {
    ORIGINAL(original);
    ARGUMENTS(indices, context.doacross_depth);
    call_with(original, indices);
    receive(iteration(indices));
}
