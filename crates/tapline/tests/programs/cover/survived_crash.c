// The same, but a handler takes over, so that no thread is at the fault when the program ends.
#include "portable.h"

static volatile int trace;
static int *volatile nowhere;

#ifdef _WIN32
static LONG WINAPI handle(EXCEPTION_POINTERS *fault) { ExitProcess(4); } // @either
#define CATCH_CRASHES() AddVectoredExceptionHandler(1, handle)
#else
#include <signal.h>
static void handle(int number) { _exit(4); } // @either
#define CATCH_CRASHES() signal(SIGSEGV, handle)
#endif

int main(void) {
    CATCH_CRASHES();
    trace = 1; // @hit
    if (*nowhere == 2) // @hit @0/2
        trace = 3; // @missed
    return 0; // @missed
} // @either
