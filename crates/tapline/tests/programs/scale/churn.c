/* Threads that map pages of many sizes and unmap parts of them. It prints how many bytes are left. */
#include <sys/mman.h>

#include "portable.h"

enum { THREADS = 3, PIECES = 3000, STEPS = 20000, PAGE = 4096 };

static struct worker {
    struct piece {
        char *start;
        size_t pages;
    } pieces[PIECES];
    unsigned seed;
} workers[THREADS];

static void work(void *argument) {
    struct worker *self = argument;
    for (int step = 0; step < STEPS; step++) {
        struct piece *piece = &self->pieces[rand_r(&self->seed) % PIECES];
        struct piece *other = &self->pieces[rand_r(&self->seed) % PIECES];
        if (piece->pages == 0) {
            piece->pages = 1 + rand_r(&self->seed) % (1 << rand_r(&self->seed) % 12);
            piece->start = mmap(NULL, piece->pages * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); // @map
            if (piece->start == MAP_FAILED) abort();
            continue;
        }
        /* The pages after the hole become another piece if there is room for one, and else they go too. */
        size_t from = rand_r(&self->seed) % piece->pages, to = piece->pages;
        if (other->pages == 0) {
            to = from + 1 + rand_r(&self->seed) % (piece->pages - from);
            *other = (struct piece){piece->start + to * PAGE, piece->pages - to};
        }
        if (munmap(piece->start + from * PAGE, (to - from) * PAGE)) abort();
        piece->pages = from;
    }
}

int main(void) {
    thread_handle threads[THREADS];
    size_t pages = 0;
    for (int i = 0; i < THREADS; i++) workers[i].seed = i, threads[i] = start_thread(work, &workers[i]);
    for (int i = 0; i < THREADS; i++) {
        join_thread(threads[i]);
        for (int k = 0; k < PIECES; k++) pages += workers[i].pieces[k].pages;
    }
    printf("%zu\n", pages * PAGE);
}
