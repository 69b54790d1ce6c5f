#include "spreading.h"

#include <errno.h>
#include <time.h>

enum { SITES = 8191, EARLY_VISITS = 32, NAP_NANOSECONDS = 200000 };

bool is_early_visit(Word site) {
    static unsigned visits[SITES];
    unsigned *count = &visits[site % SITES];
    if (__atomic_load_n(count, __ATOMIC_RELAXED) >= EARLY_VISITS)
        return false;
    __atomic_add_fetch(count, 1, __ATOMIC_RELAXED);
    return true;
}

void give_way(Word site, Pause naps) {
    if (!is_early_visit(site))
        return;
    int users_errno = errno;
    /* Each nap gives the others a turn. One long sleep could pass while Valgrind translates. */
    for (unsigned nap = 0; nap < naps; nap++)
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    errno = users_errno;
}
