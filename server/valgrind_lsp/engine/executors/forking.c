// Preloaded into a program under Valgrind, this forks it once for each of many command lines.
// A child keeps Valgrind's debug information, so only the first run pays for reading that.
//
// VALGRIND_LSP_FORKS names a folder. Its file `commands` holds words that end in a zero byte: for
// each run, their number and then the arguments. Run N prints to the file `N`. A line of `ends`
// has a process's id, its status, its microseconds and the size of Valgrind's log after it.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// After this long no further run starts, so that slow ones are shared out again among the cores.
#define PATIENCE_MICROSECONDS 3000000

typedef int start_main(void *, int, char **, void *, void *, void *, void *);

static const char *folder;

static const char *path_of(const char *name) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

static long long microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

// Nothing here calls `malloc`, as its blocks would be in the children's reports.
static void *memory(size_t size, int descriptor) {
    int flags = MAP_PRIVATE | (descriptor < 0 ? MAP_ANONYMOUS : 0);
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, descriptor, 0);
    if (start == MAP_FAILED) _exit(1);
    return start;
}

static void note_end(pid_t process, int status, long long took) {
    struct stat log = {0};
    char line[100];
    stat(getenv("VALGRIND_LSP_LOG"), &log);
    int length = sprintf(line, "%d %d %lld %lld\n", process, status, took, (long long)log.st_size);
    int ends = open(path_of("ends"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    if (write(ends, line, length) != length) _exit(1);
    close(ends);
}

// Returns only in a child, with its arguments.
static char **serve(char *program, int *count) {
    struct stat threads, size;
    // A child would lack a thread that a library's constructor has started.
    if (stat("/proc/self/task", &threads) || threads.st_nlink > 3) _exit(1);
    // The children would share their place in a file that it has opened.
    for (int descriptor = 3; descriptor < 64; descriptor++) {
        int flags = fcntl(descriptor, F_GETFL);
        if (flags >= 0 && (flags & O_ACCMODE) != O_WRONLY) _exit(1);
    }
    int commands = open(path_of("commands"), O_RDONLY);
    if (fstat(commands, &size)) _exit(1);
    char *word = memory(size.st_size, commands), *end = word + size.st_size;
    close(commands);
    size_t variables = 0;
    while (environ[variables]) variables++;
    char **words = memory((size.st_size + variables + 3) * sizeof *words, -1);
    note_end(getpid(), 0, 0);
    long long began = microseconds();
    for (int run = 0; word < end && microseconds() - began < PATIENCE_MICROSECONDS; run++) {
        *count = atoi(word) + 1;
        for (int at = 1; word += strlen(word) + 1, at < *count; at++) words[at] = word;
        words[0] = program;
        words[*count] = NULL;
        // Some runtimes look for the environment right after the arguments.
        memcpy(words + *count + 1, environ, (variables + 1) * sizeof *words);
        char name[20];
        sprintf(name, "%d", run);
        int output = open(path_of(name), O_WRONLY | O_APPEND | O_CREAT, 0600), status;
        long long started = microseconds();
        pid_t child = fork();
        if (child == 0 && dup2(output, 1) > 0 && dup2(output, 2) > 0 && close(output) == 0)
            return words;
        if (child <= 0 || waitpid(child, &status, 0) < 0) _exit(1);
        close(output);
        note_end(child, status, microseconds() - started);
    }
    _exit(0);
}

// The program's own constructors have not run yet, so they see the right arguments.
int __libc_start_main(void *main, int count, char **words, void *a, void *b, void *c, void *d) {
    start_main *start = dlsym(RTLD_NEXT, "__libc_start_main");
    const char *preloaded = getenv("LD_PRELOAD");
    folder = getenv("VALGRIND_LSP_FORKS");
    // Valgrind's own launcher gets this library too.
    if (folder && preloaded && strstr(preloaded, "vgpreload_core")) words = serve(words[0], &count);
    return start(main, count, words, a, b, c, d);
}
