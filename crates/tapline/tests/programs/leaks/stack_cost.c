/* Allocates from 2 to the power of 18 stacks, below as many frames as the argument says, and prints how many bytes of
   resident memory each stack took. */
#include "leak.h"

enum { LEVELS = 17 };

static long resident(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%*d %ld", &pages) == 1);
    fclose(file);
    return pages * 4096;
}

static void branch(int levels) {
    free(malloc(1));
    if (levels) branch(levels - 1), branch(levels - 1);
}

static void pad(int frames) {
    if (frames) pad(frames - 1);
    else branch(LEVELS);
}

int main(int argc, char **argv) {
    long before = resident();
    pad(atoi(argv[1]));
    printf("%ld\n", (resident() - before) >> (LEVELS + 1));
}
