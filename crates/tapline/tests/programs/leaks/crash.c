/* Crashes with one block lost and one in use. */
#include "leak.h"

static NOINLINE void drop(void) {
    lose(malloc(31));                   // @lost 31
}

int main(void) {
    drop();
    clear_stack();
    void *volatile used = malloc(32);   // @reachable 32
    *(volatile int *)opaque(0) = 1;
    return used == NULL;
}
