/* `teams` outside `target`. libgomp runs them in turn on one thread, where nothing can race, so
 * we share them out among a few threads. Each has libgomp count through all, and runs its own. */
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "context.h"
#include "runtime.h"

enum { BODY, DATA };
/* Valgrind's limit of 500 threads must hold all teams. Its main thread gets at most this stack. */
enum { MAX_TEAM_SIZE = 64, STACK_BYTES = 16 << 20 };

typedef struct {
    OrigFn original;
    const Word *arguments;
    /* A new thread would not inherit these settings. */
    int threads, levels, is_dynamic, schedule, chunk;
    unsigned shares; /* A bit for each that this thread runs. */
    unsigned *unfinished; /* A bit for each that any thread has yet to finish. */
    pthread_t thread;
} Share;

static void run_team(const Share *share) {
    unsigned index = omp_get_team_num() % TEAM_THREADS;
    if (!(share->shares >> index & 1))
        return;
    Context outer = context;
    context = (Context){.team = index};
    ((void (*)(Word))share->arguments[BODY])(share->arguments[DATA]);
    context = outer;
}

INLINE void run_share(const Share *share) {
    const Word *given = share->arguments;
    Word arguments[MAX_ARGUMENTS] = {(Word)run_team, (Word)share, given[2], given[3], given[4]};
    call_with(share->original, arguments);
    if (!__atomic_and_fetch(share->unfinished, ~share->shares, __ATOMIC_SEQ_CST))
        syscall(SYS_futex, share->unfinished, FUTEX_WAKE_PRIVATE, INT_MAX);
}

/* A thread that ends takes the loader's lock, as does one that starts another. To helgrind, that
 * would put a finished team before a late one. It sees no edge in a futex. */
static void outlive_all_teams(unsigned *unfinished) {
    for (unsigned left; (left = __atomic_load_n(unfinished, __ATOMIC_SEQ_CST));)
        syscall(SYS_futex, unfinished, FUTEX_WAIT_PRIVATE, left, NULL);
}

static void *start_share(void *data) {
    const Share *share = data;
    omp_set_num_threads(share->threads < MAX_TEAM_SIZE ? share->threads : MAX_TEAM_SIZE);
    omp_set_max_active_levels(share->levels);
    omp_set_dynamic(share->is_dynamic);
    omp_set_schedule(share->schedule, share->chunk);
    run_share(share);
    outlive_all_teams(share->unfinished);
    return NULL;
}

void WRAPPER(GOMPZuteamsZureg)(Word first, ...) {
    ORIGINAL(original);
    ARGUMENTS(arguments, 5);
    if (!can_call_runtime()) {
        call_with(original, arguments);
        return;
    }
    Share own = {original, arguments, .threads = omp_get_max_threads(), .shares = 1};
    unsigned unfinished = (1 << TEAM_THREADS) - 1;
    own.unfinished = &unfinished;
    own.levels = omp_get_max_active_levels();
    own.is_dynamic = omp_get_dynamic();
    omp_get_schedule(&own.schedule, &own.chunk);

    Share others[TEAM_THREADS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    for (unsigned i = 1; i < TEAM_THREADS; i++) {
        others[i] = own;
        others[i].shares = 1 << i;
        if (pthread_create(&others[i].thread, &attributes, start_share, &others[i]))
            own.shares |= 1 << i;
    }
    pthread_attr_destroy(&attributes);
    run_share(&own);
    for (unsigned i = 1; i < TEAM_THREADS; i++)
        if (!(own.shares >> i & 1))
            pthread_join(others[i].thread, NULL);
}
