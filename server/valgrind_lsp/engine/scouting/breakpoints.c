// Preloaded into a native run, this notes which functions it enters, by one-shot breakpoints.
//
// VALGRIND_LSP_SCOUT names a folder. For each binary of interest, its file `NAME.SIZE` has the
// functions' addresses, ascending, and `NAME.SIZE.ROW` gets a byte for each that is entered.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __x86_64__

#define BREAKPOINT 0xCC
#define MAX_BINARIES 64

static struct binary {
    uint8_t *base, *original, *entered;
    const uint64_t *addresses;
    size_t count;
} binaries[MAX_BINARIES];
static int binary_count;

static int compare(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static void on_trap(int signal, siginfo_t *info, void *context) {
    greg_t *next = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    for (struct binary *each = binaries; each < binaries + binary_count; each++) {
        uint64_t address = *next - 1 - (uintptr_t)each->base;
        const uint64_t *found = bsearch(&address, each->addresses, each->count, 8, compare);
        if (found) {
            each->entered[found - each->addresses] = 1;
            each->base[address] = each->original[found - each->addresses];
            --*next;
            return;
        }
    }
    _exit(128 + SIGTRAP);  // It is the program's own.
}

static void *mapped(const char *path, int flags, size_t *size) {
    struct stat status;
    int file = open(path, flags, 0600);
    if (file < 0 || (*size && ftruncate(file, *size)) || fstat(file, &status)) return NULL;
    *size = status.st_size;
    void *start = mmap(NULL, *size, PROT_READ | (flags ? PROT_WRITE : 0), MAP_SHARED, file, 0);
    close(file);
    return start == MAP_FAILED ? NULL : start;
}

static int plant(struct dl_phdr_info *object, size_t unused, void *folder) {
    char real[PATH_MAX], path[2 * PATH_MAX];
    struct stat status;
    if (!realpath(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", real)) return 0;
    if (stat(real, &status) || binary_count == MAX_BINARIES) return 0;
    int end = sprintf(path, "%s%s.%lld", (char *)folder, strrchr(real, '/'), (long long)status.st_size);
    size_t size = 0;
    struct binary binary = {(uint8_t *)object->dlpi_addr, .addresses = mapped(path, O_RDONLY, &size)};
    if (!binary.addresses) return 0;
    binary.count = size / 8;
    snprintf(path + end, 20, ".%s", getenv("VALGRIND_LSP_ROW"));
    binary.entered = mapped(path, O_RDWR | O_CREAT, &binary.count);
    binary.original = malloc(binary.count);
    uintptr_t first = (uintptr_t)(binary.base + binary.addresses[0]) & -(uintptr_t)getpagesize();
    uintptr_t last = (uintptr_t)(binary.base + binary.addresses[binary.count - 1]);
    if (!binary.entered || mprotect((void *)first, last + 1 - first, PROT_READ | PROT_WRITE | PROT_EXEC))
        return 0;
    binaries[binary_count++] = binary;
    for (size_t at = 0; at < binary.count; at++) {
        binary.original[at] = binary.base[binary.addresses[at]];
        binary.base[binary.addresses[at]] = BREAKPOINT;
    }
    return 0;
}

// A handler of the program's would go on in the middle of an instruction.
int sigaction(int signal, const struct sigaction *wanted, struct sigaction *old) {
    __typeof__(sigaction) *real = dlsym(RTLD_NEXT, "sigaction");
    return real(signal, signal == SIGTRAP && binary_count ? NULL : wanted, old);
}

sighandler_t signal(int number, sighandler_t handler) {
    __typeof__(signal) *real = dlsym(RTLD_NEXT, "signal");
    return number == SIGTRAP && binary_count ? SIG_DFL : real(number, handler);
}

__attribute__((constructor)) static void start(void) {
    char *folder = getenv("VALGRIND_LSP_SCOUT");
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_NODEFER};
    if (folder && getenv("VALGRIND_LSP_ROW") && !sigaction(SIGTRAP, &action, NULL))
        dl_iterate_phdr(plant, folder);
}

#endif
