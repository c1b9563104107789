// Start-up code and operator new for a program that is linked without MinGW's runtime. With OWN_RUNTIME it is a whole
// runtime that exports nothing, as Microsoft's static one is.
#include <stddef.h>
#include <windows.h>

int main(int, char **);
extern "C" void __main() {}
extern "C" void start() { ExitProcess(main(1, nullptr)); }

#ifdef OWN_RUNTIME

extern "C" void *malloc(size_t size) { return HeapAlloc(GetProcessHeap(), 0, size); }
extern "C" void *calloc(size_t count, size_t size) { return HeapAlloc(GetProcessHeap(), HEAP_ZERO_MEMORY, count * size); }
extern "C" void free(void *block) { HeapFree(GetProcessHeap(), 0, block); }
extern "C" int puts(const char *text) {
    DWORD written;
    return WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), text, lstrlenA(text), &written, nullptr);
}
void *operator new[](size_t size) { return malloc(size); }
void operator delete[](void *block) noexcept { free(block); }

#endif
