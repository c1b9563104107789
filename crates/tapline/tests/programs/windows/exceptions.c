/* Prints what a program can observe of its own exceptions, which a debugger could change. */
#include "portable.h"

#ifdef _WIN64
#define PC Rip
#else
#define PC Eip
#endif

#define OWN_EXCEPTION 0xE0001234
#define NAME_THREAD 0x406D1388

static volatile int *volatile lazy_page;

static LONG CALLBACK handler(EXCEPTION_POINTERS *pointers) {
    DWORD code = pointers->ExceptionRecord->ExceptionCode;
    if (code == DBG_PRINTEXCEPTION_C) return EXCEPTION_CONTINUE_SEARCH;
    printf("handler: %lx\n", code);
    if (code == EXCEPTION_BREAKPOINT) {
        pointers->ContextRecord->PC = (ULONG_PTR)pointers->ExceptionRecord->ExceptionAddress + 1;
        return EXCEPTION_CONTINUE_EXECUTION;
    }
    return code == NAME_THREAD ? EXCEPTION_CONTINUE_EXECUTION : EXCEPTION_CONTINUE_SEARCH;
}

static LONG CALLBACK filter(EXCEPTION_POINTERS *pointers) {
    EXCEPTION_RECORD *record = pointers->ExceptionRecord;
    int is_lazy = record->ExceptionInformation[1] == (ULONG_PTR)lazy_page;
    printf("filter: %lx, %lu parameters, lazy page %d\n", record->ExceptionCode, record->NumberParameters, is_lazy);
    fflush(stdout);
    if (record->ExceptionCode == OWN_EXCEPTION) return EXCEPTION_EXECUTE_HANDLER;
    VirtualAlloc((void *)lazy_page, 1, MEM_COMMIT, PAGE_READWRITE);
    return EXCEPTION_CONTINUE_EXECUTION;
}

static DWORD WINAPI touch(void *unused) {
    for (int round = 1; round <= 2; round++) {
        lazy_page = VirtualAlloc(NULL, 1, MEM_RESERVE, PAGE_NOACCESS);
        *lazy_page = round;
        printf("lazy page holds %d\n", *lazy_page);
    }
    ULONG_PTR parameters[] = {1, 2, 3};
    RaiseException(OWN_EXCEPTION, 0, 3, parameters);
    return 0;
}

int main(void) {
    AddVectoredExceptionHandler(1, handler);
    SetUnhandledExceptionFilter(filter);
    printf("debugger %d, debug heap setting %d\n", IsDebuggerPresent(), getenv("_NO_DEBUG_HEAP") != NULL);


    __debugbreak();
    DebugBreak();
    ULONG_PTR name[] = {0x1000, (ULONG_PTR) "main", (ULONG_PTR)-1};
    RaiseException(NAME_THREAD, 0, 3, name);
    OutputDebugStringA("for a debugger\n");
    BOOL closed = CloseHandle((HANDLE)0x12344);
    printf("bad handle closed %d, error %lu\n", closed, GetLastError());

    /* The runtime guards main with a handler of its own, so this needs a bare thread. */
    WaitForSingleObject(CreateThread(NULL, 0, touch, NULL, 0, NULL), INFINITE);
    puts("not reached");
}
