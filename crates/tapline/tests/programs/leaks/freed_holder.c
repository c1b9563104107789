/* The only pointers to these blocks lie in freed ones, small and large. */
#include "leak.h"

void *volatile fence;

int main(void) {
    void **small = calloc(8, 8), **large = calloc(500, 8);
    fence = malloc(16);
    small[5] = malloc(123);     // @lost 123
    large[300] = malloc(321);   // @lost 321
    lose(small), lose(large);
    free(small), free(large);
    return 0;
}
