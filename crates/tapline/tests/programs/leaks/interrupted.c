/* Is interrupted within the bytes of an allocator that a hook replaces. It waits in the signal handler, or, given an
   argument, stops at that very instruction. */
#include "leak.h"

#include <signal.h>
#include <sys/mman.h>

/* It faults at its second byte while `heap` is closed. */
void *take(size_t size, void *heap);
__asm__(".text\n.globl take\n.type take, @function\ntake: nop; mov (%rsi), %rax; mov %rsi, %rax; ret\n.size take, . - take");

static void *heap;
static int stops;

static void on_fault(int signal) {
    announce();
    if (stops) raise(SIGTSTP);
    else read_line();
    mprotect(heap, 4096, PROT_READ);
}

int main(int argc, char **argv) {
    stops = argc > 1;
    heap = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* The mask holds the stop back until the handler has returned. */
    struct sigaction action = {.sa_handler = on_fault};
    sigaddset(&action.sa_mask, SIGTSTP), sigaction(SIGSEGV, &action, NULL), signal(SIGTSTP, SIG_DFL);
    CHECK(take(8, heap) == heap);
    CHECK(*(volatile unsigned char *)take == 0xe9);
    return 0;
}
