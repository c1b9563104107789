/* Sizes at the edges of the agent's tables and of the allocator's own. */
#include "leak.h"

int main(void) {
    for (size_t size = 1; size <= 600; size++) {
        lose(calloc(size, 1));     // @lost 180300
        free(malloc(size));
    }
    lose(malloc(opaque(0)));       // @lost 0
    lose(malloc(300000));          // @lost 300000
    free(malloc(300000));
    return 0;
}
