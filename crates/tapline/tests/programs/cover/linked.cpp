// For a linker that drops unused functions and folds equal ones, with `linked_other.cpp` built with other flags.
#include <stdio.h>

#include "linked.h"

volatile int trace;
#define TEN(step) step step step step step step step step step step

// Its rows, once its address is zero, reach over all the code that stays.
void dropped() { // @missed
    TEN(TEN(TEN(trace = trace + 1; if (trace == 7) trace = 0;))) // @missed
    trace = 0; // @missed
} // @missed

int twin(int value) { // @either
    return value * 3 + 1; // @either
} // @either

int other_twin(int value) { // @either
    return value * 3 + 1; // @not-hit
} // @either

int other_object(int value);

int main(int count, char **) {
    int sum = clamp<int>(count, 5) + other_object(count) + twin(count); // @hit
    if (count > 5) sum += other_twin(count);
    printf("%d\n", sum);
    return 0;
}
