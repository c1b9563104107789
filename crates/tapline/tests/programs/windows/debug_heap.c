/* Threads make many small allocations, and look for the signs of the heap that Windows gives a debugged process. */
#include "portable.h"

static volatile LONG filled;

static void allocate(void *unused) {
    for (int i = 0; i < 2000; i++) {
        DWORD *block = HeapAlloc(GetProcessHeap(), 0, 64);
        if (block[8] == 0xBAADF00D) InterlockedIncrement(&filled);
        HeapFree(GetProcessHeap(), 0, block);
    }
}

int main(void) {
    thread_handle threads[4];
    for (int i = 0; i < 4; i++) threads[i] = start_thread(allocate, NULL);
    for (int i = 0; i < 4; i++) join_thread(threads[i]);
    /* NtGlobalFlag, whose bits 0x70 turn the debug heap on. */
    char *peb = ((char **)NtCurrentTeb())[12];
    printf("flags %lx, filled blocks %ld\n", *(DWORD *)(peb + (sizeof peb == 8 ? 0xbc : 0x68)) & 0x70, filled);
    return 0;
}
