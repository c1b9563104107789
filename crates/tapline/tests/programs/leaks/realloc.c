/* Reallocations that move, shrink, fail and free. */
#include "leak.h"

int main(void) {
    char *growing = malloc(1);
    for (size_t size = 2; size <= 4096; size *= 2) {
        growing = realloc(growing, size);                      // @lost 4096
    }
    lose(growing);
    lose(realloc(malloc(5000), 50));                           // @lost 50

    char *stays = malloc(77);                                  // @lost 77
    CHECK(realloc(stays, opaque((size_t)-1 / 2 - 4096)) == NULL);

    free(realloc(malloc(66), opaque(0)));
    return 0;
}
