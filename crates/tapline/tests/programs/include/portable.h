/* What test programs need on both systems, from C and C++. Its lines show up in their coverage. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
#define C_LINKAGE extern "C"
#else
#define C_LINKAGE
#endif

#ifdef _MSC_VER
#define NOINLINE __declspec(noinline)
#else
#define NOINLINE __attribute__((noinline))
#endif

struct thread_start {
    void (*body)(void *);
    void *argument;
};

static inline void run_thread_body(void *boxed) {
    struct thread_start start = *(struct thread_start *)boxed;
    free(boxed);
    start.body(start.argument);
}

static inline void *box_thread_body(void (*body)(void *), void *argument) {
    struct thread_start *start = (struct thread_start *)malloc(sizeof *start);
    start->body = body;
    start->argument = argument;
    return start;
}

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#define EXPORT C_LINKAGE __declspec(dllexport)
typedef HANDLE thread_handle;

static inline DWORD WINAPI thread_entry(void *boxed) { return run_thread_body(boxed), 0; }
static inline thread_handle start_thread(void (*body)(void *), void *argument) {
    return CreateThread(NULL, 0, thread_entry, box_thread_body(body, argument), 0, NULL);
}
static inline void join_thread(thread_handle thread) { WaitForSingleObject(thread, INFINITE), CloseHandle(thread); }
static inline void *load_library(const char *path) { return (void *)LoadLibraryA(path); }
static inline void *find_symbol(void *library, const char *name) { return (void *)GetProcAddress((HMODULE)library, name); }
static inline void unload_library(void *library) { FreeLibrary((HMODULE)library); }
static inline unsigned current_pid(void) { return GetCurrentProcessId(); }
static inline void sleep_ms(unsigned ms) { Sleep(ms); }

/* Runs `program argument` and gives its exit code. */
static inline int run_child(const char *program, const char *argument) {
    char line[2048] = "\"";
    STARTUPINFOA startup = {sizeof startup};
    PROCESS_INFORMATION child;
    DWORD code = 127;
    strcat(strcat(strcat(line, program), "\" "), argument);
    if (CreateProcessA(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child)) {
        WaitForSingleObject(child.hProcess, INFINITE);
        GetExitCodeProcess(child.hProcess, &code);
        CloseHandle(child.hThread), CloseHandle(child.hProcess);
    }
    return (int)code;
}

#else

#include <dlfcn.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#define EXPORT C_LINKAGE __attribute__((visibility("default")))
typedef pthread_t thread_handle;

static inline void *thread_entry(void *boxed) { return run_thread_body(boxed), (void *)0; }
static inline thread_handle start_thread(void (*body)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, thread_entry, box_thread_body(body, argument))) abort();
    return thread;
}
static inline void join_thread(thread_handle thread) { pthread_join(thread, NULL); }
static inline void *load_library(const char *path) { return dlopen(path, RTLD_NOW); }
static inline void *find_symbol(void *library, const char *name) { return dlsym(library, name); }
static inline void unload_library(void *library) { dlclose(library); }
static inline unsigned current_pid(void) { return (unsigned)getpid(); }
static inline void sleep_ms(unsigned ms) { usleep(ms * 1000); }

/* Runs `program argument` and gives its exit code. */
static inline int run_child(const char *program, const char *argument) {
    int status = 0;
    pid_t child = fork();
    if (child == 0) execl(program, program, argument, (char *)0), _exit(127);
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

#endif

/* Prints a line that a test can wait for. */
static inline void say(const char *line) {
    puts(line);
    fflush(stdout);
}

/* Tells the test that it may attach, and to which process. */
static inline void announce(void) {
#ifndef _WIN32
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0); /* Yama lets only an ancestor attach otherwise. */
#endif
    printf("my pid is %u\n", current_pid());
    fflush(stdout);
}

/* The next line of standard input without its end, or null when there is no more. */
static inline const char *read_line(void) {
    static char line[1024];
    if (!fgets(line, sizeof line, stdin)) return NULL;
    line[strcspn(line, "\r\n")] = 0;
    return line;
}

static inline void overwrite_stack(void) {
    volatile char dead[4096];
    for (size_t i = 0; i < sizeof dead; i++) dead[i] = 0;
}

/* Overwrites the pointers that finished calls left on the stack. The indirect call keeps the frame out of the caller's. */
static inline void clear_stack(void) {
    void (*volatile overwrite)(void) = overwrite_stack;
    overwrite();
}
