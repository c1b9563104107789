/* A stack through inlined calls, a variable-sized frame and the C library. */
#include "leak.h"

#include <malloc.h>

namespace store {
template <class T> struct Box {
    static inline T *make() {
        T *made = new T;   // @make
        lose(made);
        return made;
    }
};

static int compare(const void *, const void *) {
    Box<long long>::make();   // @compare
    return 0;
}

NOINLINE void sort(size_t count) {
    int *numbers = (int *)alloca(count * sizeof(int));
    qsort(numbers, count, sizeof(int), compare);   // @sort
    lose(numbers);
}
}

int main() {
    store::sort(opaque(2));   // @main
    lose(nullptr);
}
