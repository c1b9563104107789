#include "portable.h"

// Called with 1, it leaves a way unseen, and so stays patched.
EXPORT int part(int number) {
    if (number) number = 10;
    return number;
}
