/* A DLL that the loader must move, with absolute addresses where hooks and probes go. */
#include "portable.h"

static HANDLE heap;
static volatile int chosen;

EXPORT void *moved_alloc(size_t size) {
    if (!heap) heap = GetProcessHeap();
    return (char *)HeapAlloc(heap, 0, size + 16) + 16;
}

EXPORT int part(int round) {
    switch (round) {
    case 0: chosen += 3; break;
    case 1: chosen += 10; break; // @hit
    case 2: chosen *= 2; break; // @hit
    case 3: chosen ^= 7; break;
    case 4: chosen -= 9; break;
    case 5: chosen |= 64; break;
    }
    return chosen;
}
