/* Write the records when the program exits, in the form that formats/openmp_trace.py reads. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "record.h"

static int64_t began, began_by_the_calendar;
static pid_t process;

__attribute__((constructor)) static void begin(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    began_by_the_calendar = time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
    began = now();
    process = getpid();
}

static void write_place(FILE *file, const void *address) {
    Dl_info symbol;
    struct link_map *object;
    char path[PATH_MAX];
    if (dladdr1(address, &symbol, (void **)&object, RTLD_DL_LINKMAP) &&
        realpath(*object->l_name ? object->l_name : "/proc/self/exe", path))
        fprintf(file, "place %" PRIuPTR " %" PRIuPTR " %s\n", (uintptr_t)address,
                (uintptr_t)address - object->l_addr, path);
}

static void write_record(FILE *file, const struct record *record) {
    fprintf(file, "thread %d\n", record->spans_seen > MAX_SPANS);
    for (const struct site *site = record->sites; site < record->sites + MAX_SITES; site++) {
        if (!site->kind)
            continue;
        write_place(file, site->address);
        fprintf(file, "site %td %d %" PRIuPTR " %" PRIuPTR " %d %d %" PRId64 " %" PRId64 " %" PRId64 "\n",
                site - record->sites, site->kind, (uintptr_t)site->address,
                (uintptr_t)site->region, site->member, site->depth, site->entries,
                site->nanoseconds, site->first - began);
    }
    for (int64_t index = 0; index < record->spans_seen && index < MAX_SPANS; index++) {
        const struct span *span = &record->spans[index];
        fprintf(file, "span %td %" PRId64 " %" PRId64 "\n", span->site - record->sites,
                span->start - began, span->end - began);
    }
}

__attribute__((destructor)) static void finish(void) {
    const char *folder = getenv("VALGRIND_LSP_TRACES"), *rank = getenv("VALGRIND_LSP_RANK");
    int64_t duration = now() - began;
    char name[PATH_MAX];
    /* A forked child would repeat its parent's records. */
    if (!folder || !all_records() || getpid() != process)
        return;
    snprintf(name, sizeof name, "%s/openmp.%d.rank%s.trace", folder, process, rank ? rank : "");
    FILE *file = fopen(name, "w");
    if (!file)
        return;
    fprintf(file, "run %" PRId64 " %" PRId64 "\n", began_by_the_calendar, duration);
    for (const struct record *record = all_records(); record; record = record->next)
        write_record(file, record);
    fclose(file);
}
