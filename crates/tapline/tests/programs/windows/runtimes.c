/* Leaks from several C runtimes in one process. */
#include "portable.h"

typedef void *(*Allocate)(size_t);
typedef void (*Free)(void *);

static NOINLINE void leak_from(void *runtime, size_t size) {
    Allocate allocate = (Allocate)find_symbol(runtime, "malloc");
    ((Free)find_symbol(runtime, "free"))(allocate(size));
    memset(allocate(size), 0, size);
}

int main(void) {
    void *msvcrt = load_library("msvcrt.dll"), *msvcr80 = load_library("msvcr80.dll");
    void *msvcr120 = load_library("msvcr120.dll"), *ucrtbase = load_library("ucrtbase.dll");
    leak_from(msvcrt, 101); // @msvcrt
    leak_from(msvcr80, 102); // @msvcr80
    leak_from(msvcr120, 103); // @msvcr120
    leak_from(ucrtbase, 104); // @ucrtbase
    clear_stack();
    return 0;
}
