// An auditor for the dynamic loader, which sees each object before any of its code runs.
// A process that starts with an object from outside the system starts again, under Valgrind.
//
// Two variables hold lists, whose items end in the unit separator. VALGRIND_LSP_WORDS has
// Valgrind's command, and VALGRIND_LSP_NATIVE patterns for objects. The first that matches
// decides: it starts with `+` if the object needs no check, with `*` if a program's libraries need
// none either, and else with `-`.
// VALGRIND_LSP_AUDIT names a log, whose entries end in a zero byte. Each has the id of a process,
// and the file that it executed. It has no file if an object came too late to start again.

#define _GNU_SOURCE
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define SEPARATOR '\x1f'

static int argument_count;
static char **arguments, **variables;
static char *native, *words, *log_name;
static char program[PATH_MAX];  // For a script, this is its interpreter,
static char executed[PATH_MAX]; // and this is the script.
static bool has_started;

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

static char *value_of(const char *prefix) {
    for (char **each = variables; *each; each++)
        if (starts_with(*each, prefix))
            return strdup(*each + strlen(prefix)); // The program may overwrite its own.
    return NULL;
}

__attribute__((constructor)) static void begin(int count, char **given, char **environment) {
    argument_count = count, arguments = given, variables = environment;
    native = value_of("VALGRIND_LSP_NATIVE="), words = value_of("VALGRIND_LSP_WORDS=");
    log_name = value_of("VALGRIND_LSP_AUDIT=");
}

static void note(const char *file) {
    char entry[PATH_MAX + 32];
    int log = open(log_name, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (write(log, entry, snprintf(entry, sizeof entry, "%d %s", getpid(), file) + 1) < 0 && !*file)
        abort(); // A miss must not pass unnoticed.
    close(log);
}

static char sign_of(const char *path) {
    for (const char *each = native, *end; (end = strchr(each, SEPARATOR)); each = end + 1)
        if (!fnmatch(strndupa(each + 1, end - each - 1), path, 0))
            return *each;
    return 0;
}

static bool is_native(const char *path) {
    if (sign_of(path))
        return sign_of(path) != '-';
    bool is_kernels = starts_with(path, "linux-vdso") || starts_with(path, "linux-gate");
    return is_kernels || sign_of(program) == '*';
}

static void start_under_valgrind(void) {
    char *list = strdup(words), *name = (char *)getauxval(AT_EXECFN);
    char **command = calloc(strlen(list) + argument_count + 2, sizeof *command), **next = command;
    for (char *word = list, *end; (end = strchr(word, SEPARATOR)); word = end + 1)
        *end = 0, *next++ = word;
    // A program may act on the name of the link by which it was started.
    *next++ = strchr(name, '/') && !strcmp(executed, program) ? name : program;
    for (int index = 1; index < argument_count; index++)
        *next++ = arguments[index];

    int count = 0;
    while (variables[count])
        count++;
    char **kept = calloc(count + 1, sizeof *kept), **slot = kept;
    for (char **each = variables; *each; each++)
        if (!starts_with(*each, "LD_AUDIT="))
            *slot++ = *each;
    execve(command[0], command, kept);
}

// With no entry in the log, the process counts as missed.
unsigned la_version(unsigned version) {
    bool is_told = native && words && log_name;
    bool is_loader_itself = !getauxval(AT_BASE); // Its program is then only an argument.
    if (is_told && !is_loader_itself && realpath("/proc/self/exe", program) &&
        realpath((char *)getauxval(AT_EXECFN), executed))
        note(executed);
    return version;
}

void la_preinit(uintptr_t *cookie) { has_started = true; }

unsigned la_objopen(struct link_map *object, Lmid_t space, uintptr_t *cookie) {
    if (!*executed || is_native(*object->l_name ? object->l_name : program))
        return 0;
    if (!has_started)
        start_under_valgrind();
    note("");
    return 0;
}
