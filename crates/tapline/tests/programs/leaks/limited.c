/* Closes every descriptor, and allocates until its address space is used up. */
#include "leak.h"

#include <sys/resource.h>

void **volatile chain;

int main(void) {
    for (int descriptor = 3; descriptor < 1024; descriptor++) close(descriptor);
    CHECK(dup(1) == 3);
    say("starting");
    setrlimit(RLIMIT_AS, &(struct rlimit){60 << 20, 60 << 20});
    for (void **next; (next = malloc(100));) *next = chain, chain = next;
    say("out of memory");
    return 0;
}
