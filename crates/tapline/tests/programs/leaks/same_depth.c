/* Callers that differ only far up the stack, with the allocator at one and the same stack pointer. */
#include "leak.h"

static NOINLINE void inner(size_t size) { lose(malloc(size)), lose(NULL); }
static NOINLINE void middle(size_t size) { inner(size), lose(NULL); }

int main(void) {
    for (int round = 0; round < 100; round++) {
        middle(1);   // @one
        middle(2);   // @two
    }
    return 0;
}
