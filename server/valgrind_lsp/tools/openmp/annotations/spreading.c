#include "spreading.h"

#include <errno.h>
#include <time.h>

enum { SITES = 8191, PAUSES_PER_SITE = 32, NAP_NANOSECONDS = 200000 };

void give_way(Word site, Pause naps) {
    static unsigned pauses[SITES];
    unsigned *count = &pauses[site % SITES];
    if (__atomic_load_n(count, __ATOMIC_RELAXED) >= PAUSES_PER_SITE)
        return;
    __atomic_add_fetch(count, 1, __ATOMIC_RELAXED);
    int users_errno = errno;
    /* Each nap gives the others a turn. One long sleep could pass while Valgrind translates. */
    for (unsigned nap = 0; nap < naps; nap++)
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    errno = users_errno;
}
