#include "portable.h"
#include "shared.h"

EXPORT int helper(void) {
    return sign(-2); // @helper
}
