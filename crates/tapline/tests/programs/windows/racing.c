/* Threads that run through the same lines until the input ends. */
#include "portable.h"

void steps(void);
void step(void) {}

static void race(void *unused) {
    for (;;) steps(), sleep_ms(1);
}

int main(void) {
    for (int i = 0; i < 4; i++) start_thread(race, NULL);
    announce();
    read_line();
    return 0;
}
