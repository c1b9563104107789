/* Mappings that are kept, dropped, moved and unmapped in part. */
#include "leak.h"

#include <sys/mman.h>

#define MAP(pages) mmap(NULL, (pages) * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
#define FIXED MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED
void *volatile kept, *volatile reserved;

int main(void) {
    kept = MAP(2);                                            // @reachable 8192
    reserved = MAP(20);                                       // @reachable 73728
    mmap(reserved, 8192, PROT_READ, FIXED, -1, 0);            // @reachable 8192
    munmap(MAP(3), 3 * 4096);
    char *holed = MAP(10);                                    // @lost 28672
    munmap(holed + 4096, 2 * 4096);
    munmap(holed + 9 * 4096, 1);
    CHECK(munmap(holed + 1, 4096) != 0);
    lose(mremap(MAP(1), 4096, 500 * 4096, MREMAP_MAYMOVE));   // @lost 2048000
    lose(malloc(1 << 20));                                    // @lost 1048576
    return 0;
}
