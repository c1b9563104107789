/* The callers of exit still hold their blocks. Functions that have returned do not. */
#include "leak.h"

static NOINLINE void returns(void) {
    void *volatile local = malloc(55);    // @lost 55
}

static NOINLINE void leaves(void) {
    void *volatile local = malloc(66);    // @reachable 66
    exit(0);
}

int main(void) {
    void *volatile local = malloc(77);    // @reachable 77
    returns();
    clear_stack();
    leaves();
    return local == NULL;
}
