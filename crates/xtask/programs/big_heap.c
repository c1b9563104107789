/* The first line of input makes it fill a heap with blocks that point at the one before and at a random earlier one.
   Each further line makes it tell its longest pause since the line before. */
#include <stdatomic.h>
#include <time.h>

#include "portable.h"

static void *volatile list;
static atomic_int is_asked, is_over;

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void fill(long count) {
    void **all = malloc(count * sizeof *all);
    for (long i = 0; i < count; i++) {
        void **block = all[i] = memset(malloc(48), 1, 48);
        block[0] = list;
        block[1] = all[random() % (i + 1)];
        list = block;
    }
    free(all);
}

static void watch(void *unused) {
    for (double last = now_ms(), longest = 0; !is_over;) {
        int must_answer = atomic_exchange(&is_asked, 0);
        sleep_ms(1);
        double now = now_ms();
        if (now - last > longest) longest = now - last;
        last = now;
        if (must_answer) {
            fprintf(stderr, "pause_ms=%f\n", longest);
            longest = 0;
        }
    }
}

int main(int argc, char **argv) {
    announce();
    read_line();
    fill(atol(argv[1]));
    thread_handle watcher = start_thread(watch, NULL);
    say("filled");
    while (read_line()) is_asked = 1;
    is_over = 1;
    join_thread(watcher);
}
