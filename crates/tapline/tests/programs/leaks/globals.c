/* Variables hold blocks only until they are overwritten. */
#include "leak.h"

void *volatile zeroed;
void *volatile initialized = (void *)1;

int main(void) {
    static void *volatile local;
    zeroed = malloc(11);        // @reachable 11
    initialized = malloc(22);   // @lost 22
    initialized = malloc(33);   // @reachable 33
    local = malloc(44);         // @reachable 44
    return 0;
}
