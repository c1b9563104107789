// Blocks that the C library allocates, so that their stacks pass through its code.
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "portable.h"

void *volatile kept[6];
static const char *volatile text = "text";

static int compare(const void *left, const void *right) {
    if (!kept[3]) kept[3] = malloc(33); // @allocates
    return *(const int *)left - *(const int *)right;
}

static void on_signal(int number) {
    kept[4] = malloc(44); // @allocates
}

static NOINLINE void work(const char *path) {
    int numbers[] = {3, 1, 2};
    kept[0] = strdup(text);   // @allocates
    kept[1] = calloc(2, 11);  // @allocates
    kept[2] = fopen(path, "rb"); // @opens
    qsort(numbers, 3, sizeof numbers[0], compare);
    signal(SIGINT, on_signal);
    raise(SIGINT);
    kept[5] = 0;
}

int main(int argc, char **argv) {
    work(argv[0]); // @main
    return kept[2] == 0;
}
