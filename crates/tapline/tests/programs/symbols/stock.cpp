#include "shop.h"

int stock(int count) {
    return twice(count); // @hit
}
