/* One leak from each of LeakDiag's six families, each beside a block that is freed. */
#define COBJMACROS
#include "portable.h"
#include <objbase.h>

static NOINLINE void leak(void) {
    HANDLE heap = GetProcessHeap();
    void *msdart = load_library("msdart.dll");
    void *(WINAPI * mp_alloc)(HANDLE, DWORD, size_t) = find_symbol(msdart, "MpHeapAlloc");
    BOOL(WINAPI * mp_free)(HANDLE, void *) = find_symbol(msdart, "MpHeapFree");
    IMalloc *com;
    CoGetMalloc(1, &com);

    VirtualFree(VirtualAlloc(NULL, 4096, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE), 0, MEM_RELEASE);
    HeapFree(heap, 0, HeapAlloc(heap, 0, 1));
    mp_free(heap, mp_alloc(heap, 0, 1));
    CoTaskMemFree(CoTaskMemAlloc(1));
    IMalloc_Free(com, IMalloc_Alloc(com, 1));
    free(malloc(1));

    void *volatile block;
    block = VirtualAlloc(NULL, 12288, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE); // @virtual
    block = HeapAlloc(heap, 0, 1002); // @heap
    block = mp_alloc(heap, 0, 1003); // @mpheap
    block = CoTaskMemAlloc(1004); // @com
    block = IMalloc_Alloc(com, 1005); // @com-internal
    block = malloc(1006); // @crt
    block = NULL;
}

int main(void) {
    leak();
    clear_stack();
    return 0;
}
