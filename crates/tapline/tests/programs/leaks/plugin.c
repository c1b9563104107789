/* Built twice under different names, so that one can take the other's addresses. */
#include "leak.h"

static _Thread_local void *volatile own;

#ifdef __ELF__
__attribute__((constructor)) static void on_load(void) { lose(malloc(5)); }
#endif

EXPORT void NAME(size_t size) {
    lose(malloc(size));   // @leak
}

EXPORT void keep(void) { own = malloc(900); }
