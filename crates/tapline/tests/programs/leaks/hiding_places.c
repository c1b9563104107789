/* The only pointer is in a mapping, a read-only one, a coroutine's stack or a register. */
#include "leak.h"

#include <sys/mman.h>
#include <ucontext.h>

static ucontext_t outside, inside;
static volatile int is_spinning;

static void *map(size_t size) { return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0); }

static void coroutine(void) {
    void *volatile local = malloc(303);   // @reachable 303
    swapcontext(&inside, &outside);
}

static void spin(void *unused) {
    size_t hidden = ~(size_t)malloc(404);   // @reachable 404
    clear_stack();
    __asm__ volatile("not %0; movl $1, %1; 1: jmp 1b" : "+r"(hidden), "=m"(is_spinning));
}

int main(void) {
    void **sparse = map(64ul << 30), **sealed = map(4096);
    sparse[1ul << 32] = malloc(101);   // @reachable 101
    sealed[7] = malloc(202);           // @reachable 202
    mprotect(sealed, 4096, PROT_READ);

    char *stack = map(64 << 10);
    mprotect(stack, 4096, PROT_NONE);
    getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = stack, .ss_size = 64 << 10};
    makecontext(&inside, coroutine, 0);
    swapcontext(&outside, &inside);

    start_thread(spin, NULL);
    while (!is_spinning) sleep_ms(1);
    return 0;
}
