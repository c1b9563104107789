#include "portable.h"

static void leak(void) {
    void **parent = malloc(1600);
    *parent = malloc(24);
}

int main(int argc, char **argv) {
    if (argc > 1) // @branch
        return 1; // @missed
    leak();
    clear_stack();
    return 0;
}
