#include <stdlib.h>

static volatile int trace;

int main(int count, char **words) {
    if (count > 5 || !words) // @2/2
        abort(); // LCOV_EXCL_LINE
    if (count > 6) // @1/2
        trace = 1; // @missed
    trace = 2; // LCOV_EXCL_LINE
    if (count > 7) { // @1/2
        trace = 3; // LCOV_EXCL_LINE
        trace = 4; // @missed
    }
    return 0;
}
