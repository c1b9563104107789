/* A comment with `@`, a kind and a number gives the bytes of that kind that its line must have allocated. */
#pragma once

#include "portable.h"

/* Uses a block, so that it is not optimized away, and keeps no pointer to it. */
static NOINLINE void lose(void *block) {
    static void *volatile passing;
    passing = block;
    passing = NULL;
}

/* A size that the compiler cannot reason about. */
static inline size_t opaque(size_t size) {
    volatile size_t hidden = size;
    return hidden;
}

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d failed: %s\n", __LINE__, #condition), exit(1)))
