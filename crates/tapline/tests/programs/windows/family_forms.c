/* The other ways in which LeakDiag's families make and end blocks. */
#define COBJMACROS
#include "portable.h"

#include <objbase.h>

static NOINLINE void leak(void) {
    HANDLE heap = GetProcessHeap(), doomed = HeapCreate(0, 0, 0), self = GetCurrentProcess();
    void *msdart = load_library("msdart.dll");
    void *(WINAPI * mp_alloc)(HANDLE, DWORD, size_t) = find_symbol(msdart, "MpHeapAlloc");
    void *(WINAPI * mp_realloc)(HANDLE, void *, size_t) = find_symbol(msdart, "MpHeapReAlloc");
    BOOL(WINAPI * mp_destroy)(HANDLE) = find_symbol(msdart, "MpHeapDestroy");
    IMalloc *com;
    CoGetMalloc(1, &com);

    void *volatile block = mp_alloc(heap, 0, 1);
    block = mp_realloc(heap, block, 2003); // @mpheap
    block = CoTaskMemAlloc(2);
    block = CoTaskMemRealloc(block, 2004); // @com
    block = IMalloc_Alloc(com, 3);
    block = IMalloc_Realloc(com, block, 2005); // @com-internal
    block = VirtualAllocEx(self, NULL, 8192, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE); // @virtual
    block = NULL;

    CoTaskMemRealloc(CoTaskMemAlloc(4), 0);
    VirtualFreeEx(self, VirtualAllocEx(self, NULL, 4096, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE), 0, MEM_RELEASE);
    mp_alloc(doomed, 0, 5), mp_destroy(doomed);
}

int main(void) {
    leak();
    clear_stack();
    return 0;
}
