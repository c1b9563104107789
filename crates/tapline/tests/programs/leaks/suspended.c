/* Keeps a thread suspended at the second byte of an allocator until a line of input comes. */
#include "leak.h"

#ifdef _WIN64
#define PC Rip
#else
#define PC Eip
#endif

EXPORT __attribute__((naked)) size_t take(size_t size) { __asm__("nop; nop; mov $42, %eax; ret"); }

__attribute__((naked)) static size_t spin(void) { __asm__("1: jmp 1b"); }

static DWORD WINAPI call(void *unused) { return spin(); }

int main(void) {
    HANDLE thread = CreateThread(NULL, 0, call, NULL, CREATE_SUSPENDED, NULL);
    CONTEXT context = {.ContextFlags = CONTEXT_CONTROL};
    while (context.PC != (size_t)spin) ResumeThread(thread), Sleep(1), SuspendThread(thread), GetThreadContext(thread, &context);
    /* Neither function has a frame, so this is as if the thread had called `take`. */
    context.PC = (size_t)take + 1;
    CHECK(SetThreadContext(thread, &context));

    announce();
    read_line();
    DWORD result;
    ResumeThread(thread), WaitForSingleObject(thread, INFINITE), GetExitCodeThread(thread, &result);
    printf("first byte %x, result %lu\n", *(volatile unsigned char *)take, result);
    return 0;
}
