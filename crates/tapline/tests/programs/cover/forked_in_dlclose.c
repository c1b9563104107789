// Forks while another thread is unloading a library. The child fills the hole with data, and forks again.
#define _GNU_SOURCE
#include <sys/mman.h>

#include "portable.h"

enum { PAGE = 4096, BREAKPOINT = 0xcc };
static const char *path;
static unsigned char *volatile code;
static volatile int is_over;

static void reload(void *unused) {
    while (!is_over) {
        void *library = load_library(path);
        code = (unsigned char *)((size_t)find_symbol(library, "part") & -PAGE);
        unload_library(library);
    }
}

enum outcome { NO_HOLE, UNHARMED, HARMED };

static enum outcome in_child(enum outcome (*body)(void)) {
    int status;
    pid_t child = fork();
    if (child == 0) _exit(body());
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : HARMED;
}

static enum outcome run_library(void) {
    ((int (*)(int))find_symbol(load_library(path), "part"))(1);
    return UNHARMED;
}

static enum outcome check(void) {
    for (int index = 0; index < PAGE; index++) if (code[index] != BREAKPOINT) return HARMED;
    return UNHARMED;
}

static enum outcome fill(void) {
    if (mmap(code, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != code) return NO_HOLE;
    memset(code, BREAKPOINT, PAGE);
    return in_child(check);
}

int main(int argc, char **argv) {
    path = argv[1];
    // A child's code is brought up to date where another process has run it.
    in_child(run_library);
    thread_handle loader = start_thread(reload, NULL);
    while (!code) sleep_ms(0);
    enum outcome outcome = NO_HOLE;
    for (int holes = 0; holes < 200 && outcome != HARMED; holes += outcome != NO_HOLE) outcome = in_child(fill);
    is_over = 1;
    join_thread(loader);
    puts(outcome == HARMED ? "harmed" : "unharmed");
}
