/* Loads one library, and then another in its place. */
#include "leak.h"

static void *use(const char *path, const char *name, size_t size) {
#ifdef RTLD_DEEPBIND
    void *library = dlopen(path, RTLD_NOW | RTLD_DEEPBIND);
#else
    void *library = load_library(path);
#endif
    CHECK(library);
    ((void (*)(size_t))find_symbol(library, name))(size);
    return library;
}

int main(int argc, char **argv) {
    const char *names[] = {"first", "other"};
    for (size_t i = 0; i < opaque(2); i++) {
        void *library = use(argv[1 + i], names[i], 100 + i);
        if (i == 0) unload_library(library);
        else ((void (*)(void))find_symbol(library, "keep"))();
    }
    return 0;
}
