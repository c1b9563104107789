/* Waits in a signal handler that interrupted an allocator within the bytes that a hook replaces. */
#include "leak.h"

#include <signal.h>
#include <sys/mman.h>

/* It faults at its second byte while `heap` is closed. */
void *take(size_t size, void *heap);
__asm__(".text\n.globl take\n.type take, @function\ntake: nop; mov (%rsi), %rax; mov %rsi, %rax; ret\n.size take, . - take");

static void *heap;

static void on_fault(int signal) {
    announce();
    read_line();
    mprotect(heap, 4096, PROT_READ);
}

int main(void) {
    heap = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, on_fault);
    CHECK(take(8, heap) == heap);
    return 0;
}
