// Boost.Test ends a case that has a time limit by `alarm`. This gives it SLOWDOWN times as long.

#define _GNU_SOURCE
#include <dlfcn.h>

unsigned alarm(unsigned seconds) {
    unsigned (*real)(unsigned) = dlsym(RTLD_NEXT, "alarm");
    return real(seconds * SLOWDOWN) / SLOWDOWN;
}
