/* A heap exception passes through a hook, for each line of input. */
#include "portable.h"

static NOINLINE void exhaust(HANDLE heap) { HeapAlloc(heap, HEAP_GENERATE_EXCEPTIONS, 1 << 24); }

static NOINLINE void leak(HANDLE heap) {
    memset(HeapAlloc(heap, 0, 77), 0, 77); // @leak
}

int main(void) {
    HANDLE heap = HeapCreate(0, 0, 1 << 16);
    announce();
    while (read_line()) {
        __try {
            exhaust(heap);
        } __except (GetExceptionCode() == STATUS_NO_MEMORY) {
            say("caught it");
        }
        leak(heap);
        clear_stack();
        say("round over");
    }
    return 0;
}
