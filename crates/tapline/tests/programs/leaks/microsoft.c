/* Has the shape of Microsoft's C runtimes: optimized, `malloc` and `free` are bare jumps, and the debug forms put a
   header before the block. It includes no headers, which declare these names otherwise. */
#include <stddef.h>

#define EXPORT __declspec(dllexport) __attribute__((noinline))

enum { HEADER = 32 };

__declspec(dllimport) void *__stdcall GetProcessHeap(void);
__declspec(dllimport) void *__stdcall HeapAlloc(void *heap, unsigned long flags, size_t size);
__declspec(dllimport) void *__stdcall HeapReAlloc(void *heap, unsigned long flags, void *block, size_t size);
__declspec(dllimport) int __stdcall HeapFree(void *heap, unsigned long flags, void *block);

EXPORT void *_malloc_base(size_t size) { return HeapAlloc(GetProcessHeap(), 0, size); }
EXPORT void _free_base(void *block) { HeapFree(GetProcessHeap(), 0, block); }

EXPORT void *malloc(size_t size) { return _malloc_base(size); }
EXPORT void free(void *block) { _free_base(block); }

EXPORT void *_malloc_dbg(size_t size, int type, const char *file, int line) {
    return (char *)_malloc_base(size + HEADER) + HEADER;
}

EXPORT void *_realloc_dbg(char *block, size_t size, int type, const char *file, int line) {
    return (char *)HeapReAlloc(GetProcessHeap(), 0, block - HEADER, size + HEADER) + HEADER;
}

EXPORT void _free_dbg(char *block, int type) { _free_base(block - HEADER); }
