/* Keeps its only pointer to a block in a shared mapping with 65 MiB of data that its page tables no longer hold. */
#include <sys/mman.h>

#include "leak.h"

#define SIZE (65 << 20)

static NOINLINE void share(void) {
    void **shared = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    memset(shared, 1, SIZE);
    *shared = malloc(10);
    CHECK(madvise(shared, SIZE, MADV_DONTNEED) == 0);
}

int main(void) {
    share();
    clear_stack();
}
