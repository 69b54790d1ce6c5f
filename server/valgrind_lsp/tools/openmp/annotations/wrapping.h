/* Valgrind's function wrapping, for libgomp's entry points.
 *
 * Unlike symbol interposition, it does nothing outside Valgrind, and still works when libgomp
 * arrives through dlopen. Every argument is passed on as a word, so a wrapper casts those that it
 * reads: the upper part of a narrower one is undefined.
 */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <valgrind/valgrind.h>

typedef unsigned long Word;

/* In a name, `Za` is a wildcard, `Zu` an underscore and `Zd` a dot. */
#define WRAPPER(name) I_WRAP_SONAME_FNNAME_ZZ(libgompZaZdsoZa, name)

/* It must come first in a wrapper: any other wrapped call would overwrite the answer. */
#define ORIGINAL(variable) \
    OrigFn variable;       \
    VALGRIND_GET_ORIG_FN(variable)

enum { MAX_ARGUMENTS = 12 };

/* Copies the arguments of a wrapper `(Word first, ...)`. The count must be exact: beyond it lie
 * the caller's variables, and reading those would race with the threads that share them. */
#define ARGUMENTS(array, count)                                 \
    Word array[MAX_ARGUMENTS] = {first};                        \
    va_list rest;                                               \
    va_start(rest, first);                                      \
    for (unsigned i = 1; i < (count) && i < MAX_ARGUMENTS; i++) \
        array[i] = va_arg(rest, Word);                          \
    va_end(rest)

/* Inlined, since helgrind keeps only eight frames of an earlier access. */
#define INLINE static inline __attribute__((always_inline))

/* A callee ignores the arguments that it does not take. */
INLINE Word call(OrigFn original, Word first, Word second) {
    Word result;
    CALL_FN_W_WW(result, original, first, second);
    return result;
}

INLINE Word call_with(OrigFn original, const Word a[MAX_ARGUMENTS]) {
    Word result;
    CALL_FN_W_12W(result, original, a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9],
                  a[10], a[11]);
    return result;
}

INLINE bool is_true(Word result) { return (unsigned char)result; }
