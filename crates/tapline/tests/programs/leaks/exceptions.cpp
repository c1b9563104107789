/* A thousand throws, of which some skip a delete. */
#include "leak.h"

#include <stdexcept>

static NOINLINE void work(int round) {
    char *buffer = new char[30];   // @lost 300
    lose(buffer);
    if (round % 100 == 0) throw std::runtime_error("before the delete");
    delete[] buffer;
    throw std::logic_error("after the delete");
}

int main() {
    int caught = 0;
    for (int round = 0; round < 1000; round++) {
        try {
            work(round);
        } catch (const std::exception &) {
            caught++;
        }
    }
    CHECK(caught == 1000);
}
