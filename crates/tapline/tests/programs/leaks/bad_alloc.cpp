/* Exceptions leave the hooked operators, with the caller's registers and errno as they should be. */
#include "leak.h"

#include <cerrno>
#include <new>

static int handled;

static void give_up() {
    handled++;
    std::set_new_handler(nullptr);
}

int main() {
    const size_t huge = opaque(~size_t(0) / 4);
    size_t caught = 0, sum = 0;
    for (size_t round = 0; round < 100; round++) {
        std::set_new_handler(give_up);
        try {
            lose(round % 2 ? new char[huge] : operator new(huge, std::align_val_t(64)));
        } catch (const std::bad_alloc &) {
            caught++, sum += round;
        }
    }
    CHECK(caught == 100 && sum == 4950 && handled == 100);
    CHECK(new (std::nothrow) char[huge] == nullptr);

    errno = 0;
    CHECK(malloc(huge) == nullptr && errno == ENOMEM);
    errno = EDOM;
    lose(new char[12]);   // @lost 12
    CHECK(errno == EDOM);
}
