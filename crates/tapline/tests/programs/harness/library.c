#include "portable.h"

EXPORT int exit_code(void) { return 7; }
