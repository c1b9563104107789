/* Threads that allocate from far more stacks than the cache holds. A lost block's size spells out its stack. */
#include "leak.h"

#ifdef _WIN32
#include <malloc.h>
#endif

enum { LEVELS = 14, THREADS = 3, ROUNDS = 2, REPEATS = 6, LOST_ONE_IN = 97, PADDINGS = 40 };

static NOINLINE void descend(size_t size, size_t path, int levels) {
    if (levels == 0) {
        for (int i = 0; i < REPEATS; i++) {
            void *block = malloc(size);
            if (size % LOST_ONE_IN == 0) lose(block);
            else free(block);
        }
    } else if (path & 1) {
        descend(size, path / 2, levels - 1); // @one
    } else {
        descend(size, path / 2, levels - 1); // @zero
    }
}

static NOINLINE void pad(size_t size, size_t frames) {
    if (frames) pad(size, frames - 1); // @pad
    else descend(size, size, LEVELS);
}

/* Moving the stack pointer spreads each thread over the whole cache, where the threads then meet. */
static NOINLINE void shift(size_t size) {
    *(volatile char *)alloca(16 + size % 4093 * 16) = 0;
    pad(size, size % PADDINGS);
}

static void work(void *unused) {
    for (int round = 0; round < ROUNDS; round++)
        for (size_t size = 1; size < 1 << LEVELS; size++) shift(size);
}

int main(void) {
    thread_handle threads[THREADS];
    for (int i = 0; i < THREADS; i++) threads[i] = start_thread(work, NULL);
    for (int i = 0; i < THREADS; i++) join_thread(threads[i]);
    return 0;
}
