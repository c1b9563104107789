/* The forms of new, each counted once although it calls the next. */
#include "leak.h"

#include <new>

struct Pair { int first, second; };

int main() {
    lose(new Pair);                         // @lost 8
    lose(new int[200]);                     // @lost 800
    lose(new (std::nothrow) Pair);          // @lost 8
    lose(new (std::nothrow) char[37]);      // @lost 37
    lose(new char[opaque(0)]);              // @lost 0
    Pair *one = new Pair, *many = new (std::nothrow) Pair[5];
    lose(one), lose(many);
    delete one;
    delete[] many;
}
