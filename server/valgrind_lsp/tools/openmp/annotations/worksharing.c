/* Handing out chunks, sections and `single`. Only `copyprivate` orders anything. */
#include "context.h"
#include "runtime.h"
#include "spreading.h"

/* A loop with `safelen(n)` is copied as an ordered one, dealt in turn to n threads. If each
 * iteration ends with an empty `ordered` block, only those less than n apart can race. */
INLINE void end_piece(Word site) {
    if (context.is_lane) {
        GOMP_ordered_start();
        GOMP_ordered_end();
    } else if (context.region) {
        give_way(site, A_WHILE);
    }
}

#define NEXT_PIECE(name)                          \
    Word WRAPPER(name)(Word first, Word second) { \
        ORIGINAL(original);                       \
        end_piece(CALL_SITE);                     \
        return call(original, first, second);     \
    }

NEXT_PIECE(GOMPZuloopZuZaZunext)
NEXT_PIECE(GOMPZusectionsZunext)

Word WRAPPER(GOMPZusingleZustart)(void) {
    ORIGINAL(original);
    /* The primary thread also runs `master` and a loop's first iterations, so it should lose. */
    if (context.is_primary)
        give_way(CALL_SITE, A_WHILE);
    Word has_won = call(original, 0, 0);
    if (context.region && is_true(has_won))
        give_way(CALL_SITE + 1, A_WHILE);
    return has_won;
}

Word WRAPPER(GOMPZusingleZucopyZustart)(void) {
    ORIGINAL(original);
    Word copied = call(original, 0, 0);
    if (copied)
        receive(tag(context.region, COPY));
    return copied;
}

void WRAPPER(GOMPZusingleZucopyZuend)(Word data) {
    ORIGINAL(original);
    send_on(tag(context.region, COPY));
    call(original, data, 0);
}
