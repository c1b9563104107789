/* Overwrites and deletes a DLL that it has used, as a build does. */
#include "portable.h"

static void use(const char *built) {
    BOOL is_copied = CopyFileA(built, "current.dll", FALSE);
    void *library = load_library(".\\current.dll");
    printf("copied %d, result %d\n", is_copied, ((int (*)(int))find_symbol(library, "part"))(1));
    unload_library(library);
}

int main(int argc, char **argv) {
    use(argv[1]);
    use(argv[2]);
    printf("deleted %d\n", DeleteFileA("current.dll"));
    use(argv[1]);
    return 0;
}
