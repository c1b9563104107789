#include "portable.h"

int choose(int index);
int increment(int is_locked);
void breakpoint(void);

static volatile int breakpoints;

#ifdef _WIN32
static LONG WINAPI handle(EXCEPTION_POINTERS *trap) {
    breakpoints++;
#ifdef _WIN64
    trap->ContextRecord->Rip = (ULONG_PTR)trap->ExceptionRecord->ExceptionAddress + 1;
#else
    trap->ContextRecord->Eip = (ULONG_PTR)trap->ExceptionRecord->ExceptionAddress + 1;
#endif
    return EXCEPTION_CONTINUE_EXECUTION;
}
#define CATCH_BREAKPOINTS() AddVectoredExceptionHandler(1, handle)
#else
#include <signal.h>
static void handle(int number) { breakpoints++; }
#define CATCH_BREAKPOINTS() signal(SIGTRAP, handle)
#endif

// The compiler takes the data for a statement, and gives it a line.
static int data_with_a_line(void) {
    extern const int embedded __asm__("embedded");
    __asm__ volatile("jmp 1f"); // @hit
    __asm__ volatile("embedded: .long 0x11223344; 1:"); // @absent
    return embedded; // @hit
}

int main(void) {
    CATCH_BREAKPOINTS();
    breakpoint();
    breakpoint();
    printf("%d %d %d\n", choose(0), choose(2), choose(9));
    printf("%d %d %d\n", increment(1), increment(0), breakpoints);
    printf("%x\n", data_with_a_line());
    return 0;
}
