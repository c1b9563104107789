/* Leaks, then ends in the way that its argument names. */
#include "portable.h"

static NOINLINE void leak(void) {
    memset(malloc(555), 0, 555); // @leak
}

static void churn(void *unused) {
    for (;;) free(malloc(24));
}

/* Starts a copy of itself, and ends it once it has leaked. */
static void kill_child(const char *program) {
    char line[1024];
    STARTUPINFOA startup = {sizeof startup};
    PROCESS_INFORMATION child;
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};
    HANDLE ready = CreateEventA(&inherited, TRUE, FALSE, NULL);
    sprintf(line, "\"%s\" wait %u", program, (unsigned)(ULONG_PTR)ready);
    CreateProcessA(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child);
    WaitForSingleObject(ready, INFINITE);
    TerminateProcess(child.hProcess, 1);
    WaitForSingleObject(child.hProcess, INFINITE);
}

int main(int argc, char **argv) {
    const char *how = argv[1];
    if (!strcmp(how, "kill")) return kill_child(argv[0]), 9;
    if (argc > 2 && !strcmp(how, "dll")) load_library(argv[2]);
    leak();
    clear_stack();

    if (!strcmp(how, "terminate")) TerminateProcess(GetCurrentProcess(), 7);
    if (!strcmp(how, "crash")) *(volatile int *)8 = 0;
    if (!strcmp(how, "thread")) ExitThread(6);
    if (!strcmp(how, "busy")) {
        for (int i = 0; i < 4; i++) start_thread(churn, NULL);
        sleep_ms(50);
    }
    if (!strcmp(how, "wait")) {
        if (argc > 2) SetEvent((HANDLE)(ULONG_PTR)atoi(argv[2]));
        announce();
        Sleep(INFINITE);
    }
    return 0;
}
