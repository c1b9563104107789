/* Leaks, then ends in the way that its argument names. */
#include "portable.h"

static NOINLINE void leak(void) {
    memset(malloc(555), 0, 555); // @leak
}

static volatile LONG churning;

static void churn(void *unused) {
    InterlockedIncrement(&churning);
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

/* A console delivers Ctrl-C by starting a thread in this routine. */
static void press_ctrl_c(void) {
    void *routine = find_symbol(load_library("kernelbase.dll"), "CtrlRoutine");
    SetConsoleCtrlHandler(NULL, FALSE);
    join_thread(CreateThread(NULL, 0, (LPTHREAD_START_ROUTINE)routine, (void *)CTRL_C_EVENT, 0, NULL));
    say("survived");
}

int main(int argc, char **argv) {
    const char *how = argv[1];
    if (!strcmp(how, "kill")) return kill_child(argv[0]), 9;
    if (argc > 2 && !strcmp(how, "dll")) load_library(argv[2]);
    leak();
    clear_stack();

    if (!strcmp(how, "terminate")) TerminateProcess(GetCurrentProcess(), 7);
    if (!strcmp(how, "abort")) abort();
    if (!strcmp(how, "_exit")) _exit(8);
    if (!strcmp(how, "ctrl-c")) press_ctrl_c();
    if (!strcmp(how, "crash")) *(volatile int *)8 = 0;
    if (!strcmp(how, "thread")) ExitThread(6);
    if (!strcmp(how, "busy")) {
        for (int i = 0; i < 4; i++) start_thread(churn, NULL);
        while (churning < 4) sleep_ms(1);
    }
    if (!strcmp(how, "wait")) {
        if (argc > 2) SetEvent((HANDLE)(ULONG_PTR)atoi(argv[2]));
        announce();
        Sleep(INFINITE);
    }
    return 0;
}
