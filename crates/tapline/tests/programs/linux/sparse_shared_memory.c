/* Large shared mappings that are mostly holes. One holds the only pointer to a block, in a page that is not mapped in. */
#define _GNU_SOURCE
#include <sys/mman.h>
#include <sys/stat.h>

#include "portable.h"

#define RINGS 16
#define SIZE (64 << 20)

int main(void) {
    int files[RINGS];
    void **rings[RINGS];
    for (int i = 0; i < RINGS; i++) {
        files[i] = memfd_create("ring", 0);
        if (ftruncate(files[i], SIZE) != 0) return 1;
        rings[i] = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, files[i], 0);
        rings[i][0] = rings;
    }
    rings[0][100000] = malloc(555);
    madvise(rings[0], SIZE, MADV_DONTNEED);
    clear_stack();

    announce();
    while (read_line()) {
        long bytes = 0;
        for (int i = 0; i < RINGS; i++) {
            struct stat file;
            fstat(files[i], &file);
            bytes += file.st_blocks * 512;
        }
        fprintf(stderr, "in use: %ld KiB\n", bytes >> 10);
    }
}
