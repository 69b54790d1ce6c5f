/* Valgrind runs one thread at a time, so one thread could take every section, chunk or task, and
 * then nothing would race. A pause lets the others take some, and adds no edge. */
#pragma once

#include "wrapping.h"

/* In naps. A thread that has run a task stays away while the next few are created. */
typedef enum { BRIEFLY = 4, A_WHILE = 12, LONG = 32 } Pause;

#pragma GCC visibility push(hidden)
/* Counts a visit to a site in the program. Only the first few pause, which bounds the cost. */
bool is_early_visit(Word site);
void give_way(Word site, Pause naps);
#pragma GCC visibility pop

#define CALL_SITE ((Word)__builtin_return_address(0))
