// An auditor for the dynamic loader, which sees each object before any of its code runs.
// A process that starts with an object from outside the system starts again, under Valgrind.
//
// The variables hold lists, whose items end in the unit separator:
// VALGRIND_LSP_NATIVE has the folders whose objects need no check, each with its last slash.
// VALGRIND_LSP_WORDS has a file to create if such an object comes too late, then Valgrind's words.

#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SEPARATOR '\x1f'

static int argument_count;
static char **arguments, **variables;
static char *native, *words;
static bool has_started;

static char *value_of(const char *prefix) {
    for (char **each = variables; *each; each++)
        if (!strncmp(*each, prefix, strlen(prefix)))
            return strdup(*each + strlen(prefix)); // The program may overwrite its own.
    return NULL;
}

__attribute__((constructor)) static void begin(int count, char **given, char **environment) {
    argument_count = count, arguments = given, variables = environment;
    native = value_of("VALGRIND_LSP_NATIVE="), words = value_of("VALGRIND_LSP_WORDS=");
}

static bool is_native(const char *path) {
    for (const char *folder = native, *end; (end = strchr(folder, SEPARATOR)); folder = end + 1)
        if (!strncmp(path, folder, end - folder))
            return true;
    return !strchr(path, '/'); // The kernel's own object.
}

static void note_miss(void) {
    char *file = strndup(words, strchrnul(words, SEPARATOR) - words);
    close(open(file, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    free(file);
}

static void start_under_valgrind(char *program) {
    char *list = strdup(words), real[PATH_MAX];
    char **command = calloc(strlen(list) + argument_count + 2, sizeof *command), **next = command;
    for (char *word = list, *end; (end = strchr(word, SEPARATOR)); word = end + 1)
        *end = 0, *next++ = word;
    // A program may look for its files beside the name by which it was started.
    bool is_named = argument_count && strchr(arguments[0], '/') && realpath(arguments[0], real);
    *next++ = is_named && !strcmp(real, program) ? arguments[0] : program;
    for (int index = 1; index < argument_count; index++)
        *next++ = arguments[index];

    int count = 0;
    while (variables[count])
        count++;
    char **kept = calloc(count + 1, sizeof *kept), **slot = kept;
    for (char **each = variables; *each; each++)
        if (strncmp(*each, "LD_AUDIT=", strlen("LD_AUDIT=")))
            *slot++ = *each;
    execve(command[1], command + 1, kept);
}

unsigned la_version(unsigned version) { return native && words ? version : 0; }

void la_preinit(uintptr_t *cookie) { has_started = true; }

unsigned la_objopen(struct link_map *object, Lmid_t space, uintptr_t *cookie) {
    static char program[PATH_MAX];
    if (!*program && readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        note_miss();
    if (is_native(*object->l_name ? object->l_name : program))
        return 0;
    if (!has_started)
        start_under_valgrind(program);
    note_miss();
    return 0;
}
