/* C++ holds some blocks by their middle, and they are in use all the same. */
#include "leak.h"

struct Left { virtual ~Left() {} int value; };
struct Right { virtual ~Right() {} int value; };
struct Both : Left, Right {};

Right *volatile second_base;
Left *volatile counted_array;

int main() {
    second_base = new Both;        // @reachable *
    counted_array = new Left[7];   // @reachable *
    lose(new Both);                // @lost *
}
