/* Time each parallel region, and each thread's part of it. */
#include <stdbool.h>

#include "record.h"

typedef void body(void *);

int omp_get_thread_num(void);

struct team {
    void *reductions; /* libgomp reads the first word of a region's data. */
    body *function;
    void *data;
    struct position outer;
};

/* A region that runs within itself is timed only at its outermost entry, which holds the others. */
static bool is_within(const struct position *place, body *function) {
    return place && (place->region == function || is_within(place->outer, function));
}

static void run_member(void *argument) {
    const struct team *team = argument;
    const struct position outside = position, *outer = &team->outer;
    bool repeats = is_within(outer, team->function);
    int member = repeats ? outer->member : ORIGINAL(omp_get_thread_num)();
    position = (struct position){team->function, member, outer->depth + 1, outer, 0, 0, 0};
    int64_t start = now();
    team->function(team->data);
    end_single();
    if (!repeats)
        note(BODY, team->function, start);
    position = outside;
}

static void note_region(body *function, int64_t start) {
    note(REGION, function, is_within(&position, function) ? now() : start);
}

#define REGION_OF(name, parameters, ...)                                                           \
    void name parameters {                                                                         \
        struct team team = {0, function, data, position};                                          \
        int64_t start = now();                                                                     \
        ORIGINAL(name)(run_member, &team, threads, __VA_ARGS__);                                   \
        note_region(function, start);                                                              \
    }
#define TEAM body *function, void *data, unsigned threads
#define CHUNKED_LOOP(name)                                                                         \
    REGION_OF(name, (TEAM, long from, long to, long step, long chunk, unsigned flags), from, to,   \
              step, chunk, flags)
#define RUNTIME_LOOP(name)                                                                         \
    REGION_OF(name, (TEAM, long from, long to, long step, unsigned flags), from, to, step, flags)

REGION_OF(GOMP_parallel, (TEAM, unsigned flags), flags)
REGION_OF(GOMP_parallel_sections, (TEAM, unsigned count, unsigned flags), count, flags)
CHUNKED_LOOP(GOMP_parallel_loop_static)
CHUNKED_LOOP(GOMP_parallel_loop_dynamic)
CHUNKED_LOOP(GOMP_parallel_loop_guided)
CHUNKED_LOOP(GOMP_parallel_loop_nonmonotonic_dynamic)
CHUNKED_LOOP(GOMP_parallel_loop_nonmonotonic_guided)
RUNTIME_LOOP(GOMP_parallel_loop_runtime)
RUNTIME_LOOP(GOMP_parallel_loop_nonmonotonic_runtime)
RUNTIME_LOOP(GOMP_parallel_loop_maybe_nonmonotonic_runtime)

unsigned GOMP_parallel_reductions(TEAM, unsigned flags) {
    struct team team = {*(void **)data, function, data, position};
    int64_t start = now();
    unsigned size = ORIGINAL(GOMP_parallel_reductions)(run_member, &team, threads, flags);
    note_region(function, start);
    return size;
}
