// Its own allocator is both hooked and covered.
#include <stdio.h>
#include <stdlib.h>

static char arena[4096];
static size_t used;

void *pool_take(size_t size) { // @either
    if (size == 0) // @hit @2/2
        return NULL; // @hit
    used += size; // @hit
    return arena + used - size;
}

int main(int count, char **arguments) {
    free(malloc(10)); // @hit @ran
    if (count > 5) // @1/2
        free(calloc(1, 20)); // @missed @never-ran
    printf("%d\n", pool_take(0) == NULL); // @hit @ran
    printf("%d\n", pool_take(16) == NULL); // @hit @ran
    return 0;
}
