/* What exit handlers free is no leak, and what they allocate can be one. */
#include "leak.h"

static void *volatile cache;

static void clean_up(void) {
    free(cache), cache = NULL;
    lose(malloc(19));   // @lost 19
}

int main(void) {
    cache = malloc(500);
    atexit(clean_up);
    return 0;
}
