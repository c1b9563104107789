/* A long jump skips the free. It starts inside `take`, which a test may declare as an allocator. */
#include "leak.h"

#include <setjmp.h>

static jmp_buf back;

NOINLINE void *take(size_t size) {
    if (size) longjmp(back, 1);
    return NULL;
}

static NOINLINE void work(int fails) {
    void *buffer = malloc(200);   // @lost 1000
    lose(buffer);
    lose(take(fails));
    free(buffer);
}

/* Deeper than the abandoned hook's frame, which must not claim the block. */
static NOINLINE void afterwards(void) {
    volatile char untouched[2048];
    untouched[0] = 0;
    lose(malloc(33));             // @lost 33
}

int main(void) {
    for (volatile int i = 0; i < 10; i++) {
        if (!setjmp(back)) work(i % 2);
    }
    afterwards();
    return 0;
}
