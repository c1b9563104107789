/* As many threads as its argument says, which each run through the same lines once. */
#include "portable.h"

static volatile LONG count;

void steps(void);
void step(void) { InterlockedIncrement(&count); }

static void run(void *unused) { steps(); }

int main(int argc, char **argv) {
    thread_handle threads[MAXIMUM_WAIT_OBJECTS];
    int others = atoi(argv[1]) - 1;
    for (int i = 0; i < others; i++) threads[i] = start_thread(run, NULL);
    steps();
    for (int i = 0; i < others; i++) join_thread(threads[i]);
    printf("%ld steps\n", count);
    return 0;
}
