/* A ring has no head, so one of its blocks stands for it. */
#include "leak.h"

int main(void) {
    void **ring[3];
    for (size_t i = 0; i < opaque(3); i++) ring[i] = calloc(1, 64);   // @lost 64 @indirect 128
    for (int i = 0; i < 3; i++) *ring[i] = ring[(i + 1) % 3];
    lose(ring[0]);
    return 0;
}
