/* A pointer into the middle of a block, and one just past its end. */
#include "leak.h"

char *volatile middle, *volatile past;

int main(void) {
    void **block = calloc(1, 96);       // @possible 96
    block[1] = calloc(1, 48);           // @possible 48
    middle = (char *)block + 40;
    past = (char *)calloc(1, 80) + 80;  // @lost 80
    return 0;
}
