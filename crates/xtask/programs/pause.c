/* Allocates without a break. Each line of input makes it tell its longest pause since the line before. */
#include <stdatomic.h>
#include <time.h>

#include "portable.h"

static atomic_int is_asked, is_over;

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void work(void *unused) {
    for (double last = now_ms(), longest = 0; !is_over;) {
        void *volatile block = malloc(64);
        free(block);
        int must_answer = is_asked && atomic_exchange(&is_asked, 0);
        double now = now_ms();
        if (now - last > longest) longest = now - last;
        last = now;
        if (must_answer) {
            fprintf(stderr, "pause_ms=%f\n", longest);
            longest = 0;
        }
    }
}

int main(void) {
    thread_handle worker = start_thread(work, NULL);
    announce();
    while (read_line()) is_asked = 1;
    is_over = 1;
    join_thread(worker);
}
