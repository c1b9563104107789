/* Leaks once for each line of input. */
#include "portable.h"

static NOINLINE void leak(void) {
    memset(malloc(321), 0, 321); // @leak
}

int main(void) {
    announce();
    while (read_line()) leak(), clear_stack(), say("done");
    return 0;
}
