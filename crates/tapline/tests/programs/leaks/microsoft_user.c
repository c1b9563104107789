/* Leaks from the runtime that `microsoft.c` builds, and looks at where the hook went. */
#include "leak.h"

static void *runtime;

#define CALL(name, ...) ((void *(*)())find_symbol(runtime, #name))(__VA_ARGS__)

static NOINLINE void leak(void) {
    CALL(free, CALL(malloc, opaque(1)));
    CALL(_free_dbg, CALL(_malloc_dbg, opaque(2), 1, "", 0), 1);
    lose(CALL(malloc, opaque(101)));                                    // @lost 101
    lose(CALL(_malloc_dbg, opaque(102), 1, "", 0));                     // @lost 102
    void *small = CALL(_malloc_dbg, opaque(3), 1, "", 0);
    lose(CALL(_realloc_dbg, small, opaque(103), 1, "", 0));             // @lost 103
}

static unsigned char *jump_target(unsigned char *code) { return *code == 0xe9 ? code + 5 + *(int *)(code + 1) : NULL; }

int main(int argc, char **argv) {
    runtime = load_library(argv[1]);
    unsigned char *base = find_symbol(runtime, "_malloc_base");
    int jumps = jump_target(find_symbol(runtime, "malloc")) == base;
    printf("malloc jumps to _malloc_base: %d, which is hooked: %d\n", jumps, jump_target(base) != NULL);
    leak();
    clear_stack();
    return 0;
}
