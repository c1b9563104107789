/* Allocates and frees as often as it is told, and prints its peak memory. */
#include "leak.h"

#include <sys/resource.h>

int main(int argc, char **argv) {
    for (long round = atol(argv[1]); round > 0; round--) free(malloc(16 + round % 500));
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_maxrss);
    return 0;
}
