/* Leaks from several C runtimes in one process. */
#include "portable.h"

typedef void *(*Allocate)(size_t);
typedef void (*Free)(void *);

static NOINLINE void leak_from(const char *name, size_t size) {
    void *runtime = load_library(name);
    Allocate allocate = (Allocate)find_symbol(runtime, "malloc");
    ((Free)find_symbol(runtime, "free"))(allocate(size));
    memset(allocate(size), 0, size);
}

int main(void) {
    leak_from("msvcrt.dll", 101); // @msvcrt
    leak_from("msvcr80.dll", 102); // @msvcr80
    leak_from("msvcr120.dll", 103); // @msvcr120
    leak_from("ucrtbase.dll", 104); // @ucrtbase
    clear_stack();
    return 0;
}
