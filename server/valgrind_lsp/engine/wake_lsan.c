// A preloaded LeakSanitizer starts at the first allocation. A call of `signal` before that, with
// which every Rust program begins, would crash.
#include <stdlib.h>

__attribute__((constructor)) static void wake(void) {
    void *volatile block = malloc(1);
    free(block);
}
