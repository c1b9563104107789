// One leak behind an inlined call, and functions of each kind that debug information names differently.
#include <stdlib.h>

#include "shop.h"

void *volatile sink;

namespace shop {
struct Till {
    SHOP_INLINE void *take(int size) {
        void *block = malloc(size); // @leak
        sink = block;
        return block;
    }
};

SHOP_OUTLINE void sell(int size) {
    Till().take(size); // @inlined
    sink = 0;
}

SHOP_OUTLINE void sell(char) {
    sink = (void *)1; // @missed
}

static SHOP_OUTLINE void open(int size) {
    sell(twice(size)); // @sell
    sink = 0;
}
} // namespace shop

int main(int argc, char **) {
    shop::open(20 + argc); // @open
    if (argc > 5) shop::sell('x');
    return stock(argc) - 2;
}
