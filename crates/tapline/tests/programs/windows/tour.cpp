// A DLL that is loaded twice, a child, threads, a throw and a crash. Every line that does not run is marked.
#include "portable.h"

static volatile long total, odd[8];
static int *volatile nowhere;

static void use_plugin(const char *path, int round) {
    void *plugin = load_library(path); // @hit
    total += ((int (*)(int))find_symbol(plugin, "part"))(round); // @hit
    unload_library(plugin); // @hit
}

static void work(void *number) {
    if ((size_t)number % 2) { // @hit
        odd[(size_t)number] = 1; // @hit
    } else if ((size_t)number > 100) { // @hit
        total = 0; // @missed
    }
}

static void fail(int reason) {
    if (reason) { // @hit
        throw reason; // @hit
    }
    total = -1; // @missed
}

static void recover() {
    try {
        fail(5); // @hit
        total = -2; // @missed
    } catch (int reason) {
        total += reason; // @hit
    }
}

int main(int, char **argv) {
    if (!strcmp(argv[1], "child")) { // @hit
        say("in the child"); // @hit
        return 3; // @hit
    }
    use_plugin(argv[1], 1); // @hit
    use_plugin(argv[1], 2); // @hit
    total += run_child(argv[0], "child"); // @hit

    thread_handle threads[8];
    for (size_t i = 0; i < 8; i++) threads[i] = start_thread(work, (void *)i); // @hit
    for (size_t i = 0; i < 8; i++) join_thread(threads[i]), total += odd[i]; // @hit
    recover(); // @hit
    printf("total %ld\n", total); // @hit
    fflush(stdout); // @hit

    total = 1; // @hit
    *nowhere = 2; // @hit
    total = 3; // @missed
    return 0; // @missed
}
