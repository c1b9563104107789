/* A pool that answers through an argument, and reallocates. Both can fail. */
#include "leak.h"

static char heap[4096];
static size_t used;

static void *next(size_t size) { return size > 256 ? NULL : heap + (used += 256); }

NOINLINE int pool_make(void **block, size_t count, size_t size) {
    void *made = next(count * size);
    if (made) *block = made;
    return made ? 0 : -1;
}

NOINLINE void *pool_resize(int flags, void *block, size_t size) { return next(size); }

int main(void) {
    void *block;
    pool_make(&block, 3, 7);                // @lost 21
    CHECK(pool_make(&block, 2, 200) != 0);
    pool_make(&block, 1, 30);
    lose(pool_resize(0, block, 90));        // @lost 90
    pool_make(&block, 1, 40);               // @lost 40
    CHECK(!pool_resize(0, block, 999));
    lose(pool_resize(0, NULL, 50));         // @lost 50
    block = NULL;
    return 0;
}
