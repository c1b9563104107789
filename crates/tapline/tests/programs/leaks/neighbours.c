/* glibc's bins and its top point at chunk headers, which overlap the last word of the block before. */
#include "leak.h"

static void in_an_arena(void *unused) {
    lose(malloc(24));               // @lost 24
    void *binned = malloc(2000);
    lose(malloc(40));               // @lost 40
    void *cached = malloc(56);
    lose(malloc(3000));             // @lost 3000
    free(binned), free(cached);
}

static void in_another_arena(void *unused) {
    lose(malloc(3000));             // @lost 3000
}

int main(void) {
    join_thread(start_thread(in_another_arena, NULL));
    in_an_arena(NULL);
    return 0;
}
