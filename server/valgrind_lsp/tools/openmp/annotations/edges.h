/* Happens-before edges: what precedes a send on a tag precedes what follows a later receive. */
#pragma once

#include <valgrind/helgrind.h>

#include "wrapping.h"

/* An id names a region, a task or a group. Addresses would not do, because they get reused. */
typedef Word Id;
typedef Word Tag;

typedef enum {
    FORK,
    JOIN,
    EVEN_BARRIER,
    ODD_BARRIER,
    COPY,
    ORDERED,
    ITERATION,
    START,
    CHILDREN,
    GROUP,
    WRITERS,
    READERS,
    LOCK,
    EVENTS,
} Edge;

INLINE Tag tag(Id id, Edge edge) { return id << 4 | edge; }

/* An id for a part of something, such as one iteration of a loop. */
INLINE Id part_of(Id whole, Word part) {
    Word mixed = (whole * 0x9E3779B97F4A7C15u ^ part) * 0xBF58476D1CE4E5B9u;
    return mixed ^ mixed >> 29;
}

INLINE void send_on(Tag tag) { ANNOTATE_HAPPENS_BEFORE(tag); }
INLINE void receive(Tag tag) { ANNOTATE_HAPPENS_AFTER(tag); }
INLINE void forget(Tag tag) { ANNOTATE_HAPPENS_BEFORE_FORGET_ALL(tag); }

/* The end of a wait for tasks. A detached one also lasts until some thread fulfils its event. */
INLINE void receive_from_tasks(Tag tasks) {
    receive(tasks);
    receive(tag(0, EVENTS));
}
