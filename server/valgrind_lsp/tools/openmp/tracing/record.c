#define _GNU_SOURCE
#include "record.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

__thread struct position position;

static __thread struct record *mine;
static struct record *records;
static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t at_thread_exit;

int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* The lock functions have an older version, which `dlsym` may pick before glibc 2.36. */
static void *look_up(void *library, const char *name) {
    void *found = dlvsym(library, name, "OMP_3.0");
    return found ? found : dlsym(library, name);
}

void *original(const char *name) {
    void *found = look_up(RTLD_NEXT, name);
    /* A plug-in may have brought libgomp in with RTLD_LOCAL, where RTLD_NEXT does not look. */
    return found ? found : look_up(dlopen("libgomp.so.1", RTLD_LAZY), name);
}

const struct record *all_records(void) { return records; }

/* Nested teams start and end threads without limit, so a dead thread's record is used again. */
static void release(void *record) {
    pthread_mutex_lock(&guard);
    ((struct record *)record)->is_in_use = 0;
    pthread_mutex_unlock(&guard);
}

__attribute__((constructor)) static void watch_threads(void) {
    pthread_key_create(&at_thread_exit, release);
}

static struct record *claim(void) {
    pthread_mutex_lock(&guard);
    struct record **link = &records;
    while (*link && (*link)->is_in_use)
        link = &(*link)->next;
    if (*link || (*link = calloc(1, sizeof **link)))
        (*link)->is_in_use = 1;
    struct record *claimed = *link;
    pthread_mutex_unlock(&guard);
    pthread_setspecific(at_thread_exit, claimed);
    return claimed;
}

static struct site *site_for(enum kind kind, const void *address, int64_t start) {
    for (uintptr_t tries = 0; tries < MAX_SITES; tries++) {
        struct site *site = &mine->sites[((uintptr_t)address + kind + tries) % MAX_SITES];
        if (!site->kind)
            *site = (struct site){address, position.region, kind,  position.member,
                                  position.depth, 0, 0, start};
        if (site->address == address && site->kind == (int)kind &&
            site->region == position.region && site->member == position.member)
            return site;
    }
    return NULL;
}

void note(enum kind kind, const void *address, int64_t start) {
    /* A wait this short is no wait, and would crowd the real ones out of the timeline. */
    enum { VISIBLE_NANOSECONDS = 2000 };
    int64_t end = now();
    struct site *site = mine || (mine = claim()) ? site_for(kind, address, start) : NULL;
    if (!site)
        return;
    site->entries++;
    site->nanoseconds += end - start;
    if (kind > BODY && end - start < VISIBLE_NANOSECONDS)
        return;
    if (mine->spans_seen < MAX_SPANS)
        mine->spans[mine->spans_seen] = (struct span){site, start, end};
    mine->spans_seen++;
}
