/* An allocator with lines of its own, so that a hook and breakpoints land on the same functions. */
#include "portable.h"

static char arena[4096];
static size_t used;
static int releases;

NOINLINE void *arena_alloc(size_t size) {
    if (size > sizeof arena - used) // @hit
        return NULL; // @missed
    used += size; // @hit
    return arena + used - size; // @hit
}

NOINLINE void arena_free(void *block) {
    if (block) // @hit
        releases++; // @hit
}

static NOINLINE void work(void) {
    arena_free(arena_alloc(16)); // @hit
    arena_alloc(48); // @leak @hit
}

int main(int argc, char **argv) {
    if (argc > 1) announce(), read_line();
    work();
    clear_stack();
    say("worked");
    if (argc > 1) read_line(), work(), arena_alloc(9999);
    printf("%d released\n", releases);
    return 0;
}
