/* The `depend` clause, which orders only the children of one task. */
#pragma once

#include <stddef.h>

#include "edges.h"

typedef struct {
    Id id; /* Of the address, under one parent. */
    bool only_reads;
} Dependence;

#pragma GCC visibility push(hidden)
/* `list` is as GCC gives it to libgomp, and may be null. */
size_t count_dependences(const Word *list);
Dependence dependence_at(const Word *list, size_t index, Id parent);
void await_dependence(Dependence dependence);
void fulfil_dependence(Dependence dependence);
#pragma GCC visibility pop
