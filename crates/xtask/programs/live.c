/* Ends with as many small blocks in use as the argument says, and tells how much memory that took, and when. */
#include <sys/resource.h>
#include <time.h>

#include "portable.h"

struct node {
    struct node *next;
    long value;
};

struct node *lists[1024];

int main(int argc, char **argv) {
    for (long i = 0, count = atol(argv[1]); i < count; i++) {
        struct node *node = malloc(sizeof *node);
        *node = (struct node){lists[i % 1024], i};
        lists[i % 1024] = node;
    }
    struct rusage usage;
    struct timespec now;
    getrusage(RUSAGE_SELF, &usage);
    clock_gettime(CLOCK_REALTIME, &now);
    fprintf(stderr, "resident_bytes=%ld\nended_at=%ld.%09ld\n", usage.ru_maxrss * 1024, (long)now.tv_sec, now.tv_nsec);
}
