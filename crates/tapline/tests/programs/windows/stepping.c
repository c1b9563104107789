/* Threads that each run through the same lines once. */
#include "portable.h"

enum { THREADS = 4 };
static volatile LONG count;

void steps(void);
void step(void) { InterlockedIncrement(&count); }

static void run(void *unused) { steps(); }

int main(void) {
    thread_handle threads[THREADS];
    for (int i = 0; i < THREADS; i++) threads[i] = start_thread(run, NULL);
    for (int i = 0; i < THREADS; i++) join_thread(threads[i]);
    printf("%ld steps\n", count);
    return 0;
}
