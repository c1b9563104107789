#include "portable.h"

int cramped(int is_taken), never_taken(void), short_ways(int way), near_ways(int way);
extern const unsigned char short_ways_test[], near_ways_test[];

// `test` is a comparison of three bytes, and then the jump.
static void run(int (*function)(int), const unsigned char *test) {
    int sum = 0;
    for (int round = 0; round < 1000; round++) sum += function(0);
    printf("once it has fallen through, the jump is in its place: %x %x\n", test[0], test[3]);
    for (int round = 0; round < 1000; round++) sum += function(1) + function(2);
    printf("%d, and in the end its target is its own: %x %x\n", sum, test[4], test[5]);
}

int main(void) {
    int sum = 0;
    for (int round = 0; round < 1000; round++) sum += cramped(round == 900) + never_taken();
    printf("%d\n", sum);
    run(short_ways, short_ways_test);
    run(near_ways, near_ways_test);
    return 0;
}
