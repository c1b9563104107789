/* One line of input takes it into an allocator, and the next out again. */
#include "leak.h"

static char heap[1024];
static size_t used;
static void *volatile kept;

NOINLINE void *take(size_t size) {
    say("inside");
    read_line();
    return heap + (used += size);
}

int main(void) {
    announce();
    while (read_line()) {
        kept = take(24);   // @kept
        CHECK(kept == heap + used);
        say("outside");
    }
    return 0;
}
