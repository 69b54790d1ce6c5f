/* What we call in libgomp. They are weak, since we are also loaded into programs that lack it. */
#pragma once

#include "wrapping.h"

#define WEAK extern __attribute__((weak))

WEAK int omp_get_dynamic(void), omp_get_max_active_levels(void), omp_get_max_threads(void);
WEAK int omp_get_active_level(void), omp_get_num_devices(void), omp_get_team_num(void);
WEAK void omp_set_dynamic(int), omp_set_max_active_levels(int), omp_set_num_threads(int);
WEAK void omp_get_schedule(int *, int *), omp_set_schedule(int, int);
WEAK void GOMP_ordered_start(void), GOMP_ordered_end(void);
WEAK void GOMP_task(void (*body)(void *), void *data, void *copier, long size, long alignment,
                    bool is_deferred, unsigned flags, Word dependences, int priority, void *event);

/* Not if libgomp arrived through dlopen. */
INLINE bool can_call_runtime(void) { return omp_get_team_num; }
