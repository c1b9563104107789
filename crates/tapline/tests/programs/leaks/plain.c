/* The everyday ways to allocate, each with a twin that is freed. */
#include "leak.h"

int main(void) {
    lose(malloc(100));             // @lost 100
    lose(calloc(3, 70));           // @lost 210
    lose(realloc(NULL, 33));       // @lost 33
    lose(strdup("eleven long"));   // @lost 12
    free(malloc(100));
    free(calloc(3, 70));
    free(strdup("eleven long"));
    return 0;
}
