/* Parallel regions: the fork comes before each thread's part, and each part before the join. */
#include "context.h"
#include "runtime.h"
#include "spreading.h"

/* In the copy that `exposing.py` makes, a region whose threads stand for the lanes of a `simd`
 * loop asks for LANES_MARK more than it has lanes. */
enum { LANES_MARK = 1 << 20, MAX_LANES = 32 };
enum { BODY, DATA, THREADS };

typedef struct {
    Word reductions; /* GOMP_parallel_reductions reads the first word of the body's data. */
    void (*body)(void *);
    void *data;
    Id id;
    const Context *primary;
    unsigned team;
    bool has_lanes;
} Region;

static void run_part(const Region *region) {
    Context outer = context;
    Id id = region->id;
    context = (Context){
        .region = id,
        .task = new_id(),
        .team = region->team,
        .is_primary = region->primary == &context,
        .is_lane = region->has_lanes,
    };
    receive(tag(id, FORK));
    region->body(region->data);
    send_on(tag(id, JOIN));
    forget(tag(context.task, CHILDREN));
    context = outer;
}

/* Inside another region, each visit starts new threads, so only the first few get any. */
static unsigned count_lanes(const Word arguments[]) {
    unsigned lanes = (unsigned)arguments[THREADS] - LANES_MARK;
    if (context.region && !is_early_visit(arguments[BODY]))
        return 1;
    return lanes < MAX_LANES ? lanes : MAX_LANES;
}

INLINE Word run_region(OrigFn original, Word arguments[], Word reductions) {
    Region region = {
        .reductions = reductions,
        .body = (void (*)(void *))arguments[BODY],
        .data = (void *)arguments[DATA],
        .id = new_id(),
        .primary = &context,
        .team = context.team,
        .has_lanes = (unsigned)arguments[THREADS] > LANES_MARK && can_call_runtime(),
    };
    int levels = 0;
    if (region.has_lanes) {
        arguments[THREADS] = count_lanes(arguments);
        levels = omp_get_max_active_levels();
        omp_set_max_active_levels(omp_get_active_level() + 1);
    }
    arguments[BODY] = (Word)run_part;
    arguments[DATA] = (Word)&region;
    send_on(tag(region.id, FORK));
    Word result = call_with(original, arguments);
    receive_from_tasks(tag(region.id, JOIN));
    if (region.has_lanes)
        omp_set_max_active_levels(levels);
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
REGION(GOMPZuparallelZureductions, 4, *(Word *)arguments[DATA])
