/* The same leaks under jemalloc, tcmalloc and mimalloc, with one from each's own interface. */
#include "leak.h"

#include <new>

extern "C" void *OWN_ALLOCATE(size_t, size_t);
extern "C" void OWN_FREE(void *, size_t);
void *volatile kept;

static void churn(void *) {
    for (size_t size = 1; size < 3000; size++) {
        delete[] (char *)(kept = new char[size]);
        kept = nullptr;
        free(realloc(malloc(size), size * 2));
    }
}

int main() {
    join_thread(start_thread(churn, nullptr));
    for (int i = 0; i < 3; i++) lose(calloc(1, 8));          // @lost 24
    lose(malloc(5000));                                      // @lost 5000
    lose(malloc(3 << 20));                                   // @lost 3145728
    lose(new int[200]);                                      // @lost 800
    lose(operator new(106, std::align_val_t(64)));           // @lost 106
    lose(strdup("six..."));                                  // @lost 7
    lose(OWN_ALLOCATE(OWN_ARGUMENTS));                       // @lost 96
    OWN_FREE(OWN_ALLOCATE(OWN_ARGUMENTS), 0);
    kept = calloc(1, 70);                                    // @reachable 70

    void **holder = (void **)calloc(8, 8);
    holder[5] = malloc(123);                                 // @lost 123
    lose(holder);
    free(holder);

#ifndef ABORTS_WITHOUT_MEMORY
    try {
        lose(new char[opaque(~size_t(0) / 4)]);
    } catch (const std::bad_alloc &) {
        say("caught");
    }
#endif
}
