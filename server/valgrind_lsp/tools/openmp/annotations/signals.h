/* A lock that a thread holds across a barrier, or into or out of a region, is a signal: the others
 * wait on it for that thread to arrive. Hand-made barriers take such locks in a circle, and cannot
 * deadlock, because each starts with a known holder. So helgrind must not check their order. */
#pragma once

#include <stdbool.h>

#pragma GCC visibility push(hidden)
/* Each says whether helgrind should be told of it, as of a mutex. */
bool note_set(void *lock);
bool note_unset(void *lock);
/* Before any acquisition, which helgrind would order after the locks that the thread holds. */
void find_signals(void);
void forget_signal(void *lock);
#pragma GCC visibility pop
