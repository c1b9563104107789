// Loads a library 50 times.
#include "portable.h"

int main(int count, char **arguments) {
    int sum = 0;
    for (int round = 0; round < 50; round++) {
        void *library = load_library(arguments[1]);
        sum += ((int (*)(int))find_symbol(library, "plugin"))(round); // @hit
        unload_library(library);
    }
    printf("%d\n", sum);
    return 0;
}
