/* Keeps one library loaded, and has it leak for each line of input. */
#include "leak.h"

int main(int argc, char **argv) {
    void (*first)(size_t) = find_symbol(load_library(argv[1]), "first");
    announce();
    while (read_line()) first(100), clear_stack();
    return 0;
}
