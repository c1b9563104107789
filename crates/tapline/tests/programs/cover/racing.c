// Threads reach each new line and each new way together, while others keep running through the same code.
#include "portable.h"

enum { THREADS = 6, ROUNDS = 20000 };
static volatile int is_started;
static unsigned sums[THREADS];

#define STEP(n) if ((round & 511) == n * 7) sum = sum * 3 + n; if (round > n * 300 && (sum & 1)) sum ^= round;
#define STEPS(n) STEP(n) STEP((n + 1)) STEP((n + 2)) STEP((n + 3)) STEP((n + 4)) STEP((n + 5))

static unsigned work(void) {
    unsigned sum = 1;
    for (unsigned round = 0; round < ROUNDS; round++) { // @2/2
        STEPS(0) // @36/36
        STEPS(6) // @36/36
        STEPS(12) // @36/36
        STEPS(18) // @36/36
        STEPS(24) // @36/36
        STEPS(30) // @36/36
    }
    return sum; // @hit
}

static void run(void *result) {
    while (!is_started) sleep_ms(0);
    *(unsigned *)result = work(); // @hit
}

int main(void) {
    thread_handle threads[THREADS];
    for (int index = 0; index < THREADS; index++) threads[index] = start_thread(run, &sums[index]);
    is_started = 1;
#ifndef _WIN32
    // These children get copies of breakpoints and patches that the threads are having removed.
    for (int index = 0; index < 12; index++) if (fork() == 0) _exit(work() % 100);
    for (int status; wait(&status) > 0;) printf("child: %d\n", status);
#endif
    for (int index = 0; index < THREADS; index++) join_thread(threads[index]), printf("%u\n", sums[index]);
    return 0;
}
