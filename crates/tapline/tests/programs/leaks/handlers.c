/* Signal handlers allocate while their thread is in a hooked allocator, and at random points of the hook itself. */
#include "leak.h"

#include <signal.h>
#include <sys/time.h>

enum { TICKS = 500 };

static char heap[TICKS + 2][16];
static volatile int ticks;

/* Each caller has a place of its own, so it is safe in a handler. */
NOINLINE void *take(size_t size, int place) {
    if (size == 7) raise(SIGUSR1);
    return heap[place];
}

NOINLINE void give(void *block) { lose(block), lose(block); }

static void on_request(int signal) {
    lose(malloc(61));          // @lost 61
}

static void on_tick(int signal) {
    if (ticks == TICKS) return;
    free(malloc(40));
    lose(take(3, 2 + ticks));  // @lost 1500
    ticks++;
}

int main(void) {
    signal(SIGUSR1, on_request), signal(SIGALRM, on_tick);
    lose(take(7, 1));          // @lost 7
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    while (ticks < TICKS) give(take(16, 0));
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    return 0;
}
