/* Parallel regions: the fork comes before each thread's part, and each part before the join. */
#include "context.h"

typedef struct {
    Word reductions; /* GOMP_parallel_reductions reads the first word of the body's data. */
    void (*body)(void *);
    void *data;
    Id id;
    const Context *primary;
} Region;

static void run_part(const Region *region) {
    Context outer = context;
    Id id = region->id;
    context = (Context){.region = id, .task = new_id(), .is_primary = region->primary == &context};
    receive(tag(id, FORK));
    region->body(region->data);
    send_on(tag(id, JOIN));
    forget(tag(context.task, CHILDREN));
    context = outer;
}

INLINE Word run_region(OrigFn original, Word arguments[], Word reductions) {
    Region region = {
        reductions, (void (*)(void *))arguments[0], (void *)arguments[1], new_id(), &context,
    };
    arguments[0] = (Word)run_part;
    arguments[1] = (Word)&region;
    send_on(tag(region.id, FORK));
    Word result = call_with(original, arguments);
    receive_from_tasks(tag(region.id, JOIN));
    for (Edge edge = FORK; edge <= ORDERED; edge++)
        forget(tag(region.id, edge));
    return result;
}

#define REGION(name, count, reductions)                     \
    Word WRAPPER(name)(Word first, ...) {                   \
        ORIGINAL(original);                                 \
        ARGUMENTS(arguments, count);                        \
        return run_region(original, arguments, reductions); \
    }

REGION(GOMPZuparallel, 4, 0)
REGION(GOMPZuparallelZusections, 5, 0)
REGION(GOMPZuparallelZuloopZustatic, 8, 0)
REGION(GOMPZuparallelZuloopZuZadynamic, 8, 0)
REGION(GOMPZuparallelZuloopZuZaguided, 8, 0)
REGION(GOMPZuparallelZuloopZuZaruntime, 7, 0)
REGION(GOMPZuparallelZureductions, 4, *(Word *)arguments[1])
