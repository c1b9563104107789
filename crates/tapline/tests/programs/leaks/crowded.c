/* Forbids new mappings, and then keeps more blocks from an earlier one than the agent has room to record. */
#include "leak.h"

#include <sys/mman.h>
#include <sys/resource.h>

enum { BLOCKS = 1 << 19, SIZE = 32 };

static char *heap;
static void **volatile chain;

NOINLINE void *take(size_t size) { return heap += size; }

int main(void) {
    heap = mmap(NULL, (BLOCKS + 1) * SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    say("starting");
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){0, 0}) == 0);
    for (int i = 0; i < BLOCKS; i++) {
        void **block = take(SIZE);
        *block = chain, chain = block;
    }
    say("finished");
    return 0;
}
