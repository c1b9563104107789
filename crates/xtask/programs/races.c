/* Each mode loses one block of 100 bytes, in the midst of a race. */
#include <signal.h>
#include <stdatomic.h>

#include "portable.h"

enum { THREADS = 4 };
static atomic_int arrived, signals_seen;

static void lose(void) {
    void *volatile block = malloc(100); // @leak
    block = NULL;
}

static void allocate(void *unused) {
    for (int size = 1; size < 200; size++) free(realloc(calloc(1, size), size * 9));
}

static void allocate_for_ever(void *unused) {
    for (arrived++;;) allocate(NULL);
}

static void start_all(void (*body)(void *)) {
    for (int i = 0; i < THREADS; i++) start_thread(body, NULL);
    while (arrived < THREADS) sleep_ms(1);
}

static void run_all(void (*body)(void *)) {
    thread_handle threads[THREADS];
    for (int i = 0; i < THREADS; i++) threads[i] = start_thread(body, NULL);
    for (int i = 0; i < THREADS; i++) join_thread(threads[i]);
}

static void fork_often(void *unused) {
    for (int i = 0, status; i < 5; i++) {
        pid_t child = fork();
        allocate(NULL);
        if (child == 0) _exit(7);
        if (waitpid(child, &status, 0) != child || status != 7 << 8) abort();
    }
}

static void count_signal(int number) { signals_seen++; }

/* Real-time signals queue, so each must arrive. */
static void signal_often(void *unused) {
    for (int i = 0; i < 100; i++) {
        if (sigqueue(getpid(), SIGRTMIN, (union sigval){0})) abort();
        free(malloc(i));
    }
}

static void race_to_a_line(void *unused) {
    for (arrived++; arrived < THREADS;) continue;
    for (volatile int i = 0; i < 8; i++)
        if (i % 2) allocate(NULL);
}

static void churn(void *unused) {
    for (arrived++;; sleep_ms(1)) {
        join_thread(start_thread(allocate, NULL));
        unload_library(load_library("libm.so.6"));
    }
}

int main(int argc, char **argv) {
    if (argc != 2)
        return 2; // @never
    if (strcmp(argv[1], "exit") == 0) start_all(allocate_for_ever);
    if (strcmp(argv[1], "fork") == 0) run_all(fork_often);
    if (strcmp(argv[1], "breakpoint") == 0) run_all(race_to_a_line);
    if (strcmp(argv[1], "signal") == 0) {
        signal(SIGRTMIN, count_signal);
        run_all(signal_often);
        if (signals_seen != THREADS * 100) abort();
    }
    int is_attached = strcmp(argv[1], "attach") == 0;
    if (is_attached) start_all(churn), announce(), read_line();
    lose();
    clear_stack();
    say("done");
    if (is_attached) read_line(), _exit(0);
}
