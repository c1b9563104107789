/* `scale MODE COUNT FOLDER` has many libraries, threads or mappings. FOLDER holds copies of `library.c`, named `0.dll`
   and so on. On Linux it also prints, to standard error, figures for how much work that made. */
#define _GNU_SOURCE
#include "portable.h"

#ifndef _WIN32
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#endif

enum { MOST = 1 << 20, RELOADS = 100 };

static const char *folder;
static void *libraries[MOST];
void *kept[MOST];

#ifdef _WIN32

static long reads_by_parent(void) { return 0; }
static long bytes_read_by_parent(void) { return 0; }
static long sleeps(void) { return 0; }
static void report_cost_of_mapping(void) {}
static void *map_page(void) { return VirtualAlloc(NULL, 4096, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE); }

#else

/* The number after `name` in a file of the process. */
static long figure(int pid, const char *file, const char *name) {
    char text[2048] = "";
    sprintf(text, "/proc/%d/%s", pid, file);
    FILE *stream = fopen(text, "r");
    if (!stream) return 0;
    text[fread(text, 1, sizeof text - 1, stream)] = 0;
    fclose(stream);
    return strstr(text, name) ? atol(strstr(text, name) + strlen(name)) : 0;
}

static long reads_by_parent(void) { return figure(getppid(), "io", "syscr:"); }
static long bytes_read_by_parent(void) { return figure(getppid(), "io", "rchar:"); }

/* Each thread that is stopped goes to sleep once more. */
static long sleeps(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

static void *map_page(void) { return mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

enum { TRAP_FLAG = 0x100, MOST_STEPS = 50000 };
static volatile long steps, is_stepping;

static void step(int signal, siginfo_t *info, void *context) {
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags = is_stepping && ++steps < MOST_STEPS ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
}

/* Counts the instructions that one more mapping takes, by trapping after each. */
static void report_cost_of_mapping(void) {
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = step, .sa_flags = SA_SIGINFO}, NULL);
    is_stepping = 1;
    raise(SIGTRAP);
    munmap(map_page(), 4096);
    is_stepping = 0;
    fprintf(stderr, "instructions=%ld\n", steps);
}

#endif

static void *load(int number) {
    char path[1024];
    sprintf(path, "%s/%d.dll", folder, number);
    void *library = load_library(path);
    if (!library) abort();
    return library;
}

static void *allocate_in(void *library, size_t size) { return ((void *(*)(size_t))find_symbol(library, "allocate"))(size); }

/* Library N keeps a block of 2N + 1 bytes. One way of the library's branch is never taken, so each copy gets patches. */
static void many_libraries(int count) {
    long reads = reads_by_parent(), bytes = bytes_read_by_parent();
    for (int i = 0; i < count; i++) libraries[i] = load(i);
    for (int i = 0; i < count; i++) kept[i] = allocate_in(libraries[i], 2 * i + 1); // @libraries
    for (int i = 0; i < count; i++) unload_library(libraries[i]);
    fprintf(stderr, "reads=%ld\nbytes_read=%ld\n", reads_by_parent() - reads, bytes_read_by_parent() - bytes);
}

static void idle(void *unused) {
    for (;;) sleep_ms(1000000);
}

static void many_threads(int count) {
    for (int i = 0; i < count; i++) start_thread(idle, NULL);
    long before = sleeps();
    for (int i = 0; i < RELOADS; i++) {
        void *library = load(0);
        kept[i] = allocate_in(library, 1 + i % 2); // @threads
        unload_library(library);
    }
    fprintf(stderr, "sleeps=%ld\n", sleeps() - before);
}

static void many_mappings(int count) {
    for (int i = 0; i < count; i++) kept[i] = map_page(); // @mappings
}

int main(int argc, char **argv) {
    int count = atoi(argv[2]);
    if (count > MOST) return 2;
    folder = argv[3];
    if (strcmp(argv[1], "libraries") == 0) many_libraries(count);
    if (strcmp(argv[1], "threads") == 0) many_threads(count);
    if (strcmp(argv[1], "mappings") == 0) many_mappings(count);
    if (strcmp(argv[1], "one-more-mapping") == 0) many_mappings(count), report_cost_of_mapping();
    return 0;
}
