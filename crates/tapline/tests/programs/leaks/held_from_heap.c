/* Only blocks from calloc point at these. */
#include "leak.h"

#include <sys/mman.h>

void **volatile holder;

int main(void) {
    free(malloc(2000));
    holder = calloc(1, 2000);
    holder[20] = malloc(8);
    holder[21] = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return 0;
}
