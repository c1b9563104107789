/* Takes the address that a DLL wants, and then loads it. */
#include "portable.h"

static NOINLINE void leak(void *library) {
    memset(((void *(*)(size_t))find_symbol(library, "moved_alloc"))(99), 0, 99); // @leak
}

int main(int argc, char **argv) {
    void *wanted = VirtualAlloc((void *)0x30000000, 1 << 20, MEM_RESERVE, PAGE_NOACCESS);
    void *library = load_library(argv[1]);
    int (*part)(int) = (int (*)(int))find_symbol(library, "part");
    part(1);
    printf("taken %d, result %d\n", wanted != NULL, part(2));
    leak(library);
    clear_stack();
    return 0;
}
