#include "portable.h"

static int state;

#ifdef _WIN32
BOOL WINAPI DllMain(HINSTANCE library, DWORD reason, void *reserved) { return state = 1; }
#else
__attribute__((constructor)) static void initialize(void) { state = 1; }
#endif

EXPORT int plugin(int round) {
    if (round == 0) // @2/2
        state += 10; // @hit
    if (round == 49) // @2/2
        state += 20; // @hit
    if (round == 50) // @1/2
        state += 30; // @missed
    return state; // @hit
}
