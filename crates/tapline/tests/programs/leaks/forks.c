/* Forks while other threads allocate and hold the only pointers. Each child leaks one block. */
#include "leak.h"

static volatile int stop;

static void churn(void *unused) {
    while (!stop) {
        void **volatile held = calloc(4, 8);
        held[2] = malloc(300);
        free(held[2]);
        free(held);
    }
}

int main(void) {
    lose(malloc(1000));                   // @lost 1000
    thread_handle threads[2] = {start_thread(churn, NULL), start_thread(churn, NULL)};
    for (int i = 0; i < 10; i++) {
        int status;
        if (fork() == 0) {
            lose(malloc(7000));           // @lost 70000
            exit(0);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
    stop = 1;
    join_thread(threads[0]), join_thread(threads[1]);
    return 0;
}
