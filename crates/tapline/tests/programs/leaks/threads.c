/* Eight threads pass blocks to each other, reallocating and freeing what others made. */
#include "leak.h"

#ifdef _MSC_VER
#define EXCHANGE(place, value) InterlockedExchangePointer(place, value)
#else
#define EXCHANGE(place, value) __atomic_exchange_n(place, value, __ATOMIC_ACQ_REL)
#endif

static void *slots[16];

static void churn(void *seed) {
    size_t state = (size_t)seed;
    for (int i = 0; i < 5000; i++) {
        state = state * 1103515245 + 12345;
        void *theirs = EXCHANGE(&slots[(state >> 8) % 16], malloc(1 + (state >> 12) % 600));
        free(realloc(theirs, 1 + (state >> 16) % 900));
    }
    lose(calloc(1, 1000));   // @lost 8000
}

int main(void) {
    thread_handle threads[8];
    for (size_t i = 0; i < 8; i++) threads[i] = start_thread(churn, (void *)(i + 1));
    for (int i = 0; i < 8; i++) join_thread(threads[i]);
    for (int i = 0; i < 16; i++) free(EXCHANGE(&slots[i], NULL));
    return 0;
}
