/* Built twice, with different values of NAME and SIZE. */
#include "portable.h"

static int is_constructed;

__attribute__((constructor)) static void construct(void) {
    is_constructed = 1; // @constructor
}

static NOINLINE void NAME(void) {
    void *volatile block = malloc(SIZE); // @leak
    block = NULL;
    (void)block;
}

EXPORT void plugin_leak(void) {
    NAME();
    clear_stack();
}

/* The program exports one of these too. */
EXPORT int whose(void) { return SIZE; }

EXPORT int plugin_ask(void) {
    free(malloc(SIZE));
    return is_constructed ? whose() : -1;
}
