/* Keeps one block from each of as many different stacks as the argument says. */
#include "portable.h"

void **kept;

/* The bits of `path` choose between two calls at each level. */
static void descend(long path, int levels) {
    if (levels == 0) {
        void **block = malloc(16);
        *block = kept;
        kept = block;
    } else if (path & 1) {
        descend(path / 2, levels - 1);
    } else {
        descend(path / 2, levels - 1);
    }
}

int main(int argc, char **argv) {
    for (long path = 0, count = atol(argv[1]); path < count; path++) descend(path, 20);
}
