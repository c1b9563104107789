/* The heap grows by whole segments, in which nothing is left but stale pointers to a lost block. */
#include "leak.h"

enum { HOLDERS = 20000 };
static void *volatile *holders[HOLDERS];

static NOINLINE void fill(void) {
    void *block = malloc(7777); // @lost 7777
    for (int i = 0; i < HOLDERS; i++) (holders[i] = malloc(500))[8] = block;
}

int main(void) {
    fill();
    for (int i = 0; i < HOLDERS; i++) free((void *)holders[i]), holders[i] = NULL;
    clear_stack();
    return 0;
}
