/* The rest of the family, at sizes that each would round. */
#include "leak.h"

#include <malloc.h>
#include <new>

int main() {
    void *block;
    lose(reallocarray(malloc(8), 13, 8));                                // @lost 104
    CHECK(!reallocarray(malloc(105), opaque(~0ul), 8));                  // @lost 105
    lose(aligned_alloc(64, 128));                                        // @lost 128
    lose(memalign(256, 101));                                            // @lost 101
    CHECK(posix_memalign(&block, 32, 102) == 0);                         // @lost 102
    CHECK(posix_memalign(&block, 3, 999) != 0);
    lose(valloc(103));                                                   // @lost 103
    lose(strndup("a long string", 5));                                   // @lost 6
    lose(operator new(106, std::align_val_t(64)));                       // @lost 106
    lose(operator new[](107, std::align_val_t(64), std::nothrow));       // @lost 107
    operator delete(operator new(108, std::align_val_t(64)), 108, std::align_val_t(64));
}
