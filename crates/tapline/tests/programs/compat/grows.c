/* Keeps one more block of 1,000 bytes for each line that it reads. */
#include "portable.h"

static void *kept[16];

int main(void) {
    announce();
    for (int count = 0; count < 16 && read_line(); count++) {
        kept[count] = malloc(1000); // @grow
        say("grown");
    }
    return 0;
}
