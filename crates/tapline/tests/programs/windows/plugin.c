/* A DLL of which each loading runs another part. */
#include "portable.h"

EXPORT int part(int round) {
    if (round == 1) { // @hit
        return 10; // @hit
    }
    if (round == 2) { // @hit
        return 20; // @hit
    }
    return 30; // @missed
}
