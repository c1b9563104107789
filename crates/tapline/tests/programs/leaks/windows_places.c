/* The only pointer is in pages from VirtualAlloc, read-only ones, a parked fiber's stack or a register. */
#include "leak.h"

static void *main_fiber, *volatile parked;
static volatile int is_spinning;

static void WINAPI fiber(void *unused) {
    void *volatile local = malloc(303);     // @reachable 303
    clear_stack();
    SwitchToFiber(main_fiber);
}

static void spin(void *unused) {
    size_t hidden = ~(size_t)malloc(404);   // @reachable 404
    clear_stack();
    __asm__ volatile("not %0; movl $1, %1; 1: jmp 1b" : "+r"(hidden), "=m"(is_spinning));
}

static NOINLINE void hide(void) {
    void **sparse = VirtualAlloc(NULL, 64 << 20, MEM_RESERVE, PAGE_NOACCESS);
    void **page = VirtualAlloc(sparse + (1 << 20), 4096, MEM_COMMIT, PAGE_READWRITE);
    void **sealed = VirtualAlloc(NULL, 4096, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
    void **released = VirtualAlloc(NULL, 4096, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
    DWORD old;
    page[3] = malloc(101);                  // @reachable 101
    sealed[7] = malloc(202);                // @reachable 202
    released[9] = malloc(505);              // @lost 505
    VirtualProtect(sealed, 4096, PAGE_READONLY, &old);
    VirtualFree(released, 0, MEM_RELEASE);
}

int main(void) {
    hide();
    clear_stack();
    main_fiber = ConvertThreadToFiber(NULL);
    SwitchToFiber(parked = CreateFiber(0, fiber, NULL));
    start_thread(spin, NULL);
    while (!is_spinning) sleep_ms(1);
    return 0;
}
