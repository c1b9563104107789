/* A long jump skips the free. */
#include "leak.h"

#include <setjmp.h>

static jmp_buf back;

static NOINLINE void work(int fails) {
    void *buffer = malloc(200);   // @lost 1000
    lose(buffer);
    if (fails) longjmp(back, 1);
    free(buffer);
}

int main(void) {
    for (volatile int i = 0; i < 10; i++) {
        if (!setjmp(back)) work(i % 2);
    }
    return 0;
}
