/* A pool over malloc, an arena that is reset at once, and a wrapper whose blocks go to free. */
#include "leak.h"

struct Pool { char *next, *end; void *chunks; };

extern "C" NOINLINE void *pool_get(Pool *pool, int, size_t size) {
    if (size > 4000) throw size;
    if (size_t(pool->end - pool->next) < size) {
        void **chunk = (void **)malloc(4096);
        *chunk = pool->chunks;
        *pool = {(char *)(chunk + 2), (char *)chunk + 4096, chunk};
    }
    return pool->end -= size;
}

extern "C" NOINLINE void pool_put(Pool *, void *block) { lose(block), lose(block); }

extern "C" NOINLINE void pool_drop(Pool *pool) {
    if (!pool) return;
    while (void **chunk = (void **)pool->chunks) pool->chunks = *chunk, free(chunk);
    *pool = {};
}

extern "C" NOINLINE void *checked_malloc(size_t size) {
    void *block = malloc(size);
    CHECK(block);
    return block;
}

namespace app {
struct Arena {
    size_t used = 1;
    char bytes[1000];
    NOINLINE void *take(size_t size) { return bytes + (used += size) - size; }
    NOINLINE void reset() { used = 1, lose(this); }
};
}

Pool pool, passing;
app::Arena first, second;
void **volatile kept;

int main() {
    for (int i = 0; i < 100; i++) pool_put(&pool, pool_get(&pool, 0, 96));
    lose(pool_get(&pool, 0, 40));               // @lost 40
    kept = (void **)pool_get(&pool, 0, 64);     // @reachable 64
    kept[1] = malloc(65);                       // @reachable 65
    try {
        pool_get(&pool, 0, 5000);
    } catch (size_t) {
        say("caught");
    }

    lose(pool_get(&passing, 0, 300));
    pool_drop(&passing);

    lose(first.take(opaque(3)));
    lose(second.take(opaque(5)));               // @lost 5
    first.reset();
    lose(first.take(opaque(7)));                // @lost 7

    free(checked_malloc(20));
    lose(checked_malloc(21));                   // @lost 21
    pool_drop(nullptr);
}
