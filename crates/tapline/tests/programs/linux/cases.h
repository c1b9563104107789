/* A program that is a list of cases, of which its first argument picks one. Each checks what it sees by itself. */
#pragma once
#define _GNU_SOURCE
#include "portable.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>

#define CHECK(condition) ((condition) ? (void)0 : failed(#condition, __LINE__))
#define CASE(name) {#name, name}
#define RUN_CASES(...)                                                                                                 \
    int main(int argc, char **argv) {                                                                                  \
        static const struct { const char *name; void (*run)(void); } cases[] = {__VA_ARGS__};                          \
        arguments = argv;                                                                                              \
        for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++)                                          \
            if (!strcmp(argv[1], cases[i].name)) return cases[i].run(), say("passed"), 0;                              \
        return 2;                                                                                                      \
    }

/* Nothing else has this size, so no pointer to a freed block can lead to the leak. */
enum { LEAK = 777 };

static char **arguments;

static inline void failed(const char *condition, int line) {
    dprintf(1, "line %d: not true: %s (errno %d)\n", line, condition, errno);
    _exit(99);
}

static NOINLINE void lose(size_t size) {
    void *volatile block = malloc(size);
    block = NULL;
    (void)block;
}

static inline void leak(size_t size) {
    lose(size);
    clear_stack();
}

/* As a shell gives it. */
static inline int exit_code_of(pid_t child) {
    int status;
    while (waitpid(child, &status, __WALL) != child) CHECK(errno == EINTR);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static inline void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    CHECK(sigaction(signal, &action, NULL) == 0);
}

static inline void mask(int how, int signal) {
    sigset_t set;
    sigemptyset(&set), sigaddset(&set, signal), pthread_sigmask(how, &set, NULL);
}

static inline int is_blocked(int signal) {
    sigset_t set;
    return pthread_sigmask(SIG_BLOCK, NULL, &set), sigismember(&set, signal);
}

/* The letter that `ps` shows, or 0 if the thread is gone. */
static inline char state_of(pid_t thread) {
    char path[64], text[512] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", thread);
    int file = open(path, O_RDONLY);
    int is_there = read(file, text, sizeof text - 1) > 0;
    close(file);
    return is_there ? strrchr(text, ')')[2] : 0;
}

static inline void await_state(pid_t thread, char state) {
    while (state_of(thread) != state) sleep_ms(1);
}

/* Every byte of code is what its file holds, but for `spare` bytes at the end of each mapping. */
static inline void check_code_is_unpatched(size_t spare) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[1024], access[8], path[1024], stored[4096];
    unsigned long start, end, offset;
    while (fgets(line, sizeof line, maps)) {
        if (sscanf(line, "%lx-%lx %s %lx %*s %*s %s", &start, &end, access, &offset, path) != 5) continue;
        if (access[2] != 'x' || path[0] != '/') continue;
        int file = open(path, O_RDONLY);
        for (unsigned long at = 0; at < end - start; at += sizeof stored) {
            ssize_t length = pread(file, stored, sizeof stored - (start + at + sizeof stored == end ? spare : 0), offset + at);
            CHECK(length >= 0);
            if (memcmp(stored, (char *)start + at, length)) dprintf(1, "%s at %#lx\n", path, at), CHECK(!"unpatched");
        }
        close(file);
    }
    fclose(maps);
}
