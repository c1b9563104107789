/* A library that is copied many times. */
#include <stdlib.h>

#ifdef _WIN32
__declspec(dllexport)
#endif
void *allocate(size_t size) {
    if (size % 2) // @branch
        return malloc(size);
    return calloc(1, size);
}
