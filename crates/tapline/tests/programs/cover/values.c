// Conditions that some compilers work out without a jump, evaluated far more often than a trap could afford.
#include <stdbool.h>

static bool is_even(int value) { return value % 2 == 0; }

static int judge(int value) {
    bool both = value >= 0 && value < 70000; // @3/4
    bool either = value < 0 || value > -5; // @2/4
    bool nested = value > 3 && (value == 90000 || value < 0); // @5/6
    bool called = value >= 0 && is_even(value); // @3/4
    int picked = value == 80000 ? 7 : 9; // @2/2
    int never = value < 0 ? 7 : 9; // @1/2
    int rounds = 0;
    do
        rounds++;
    while (rounds < 2 && value > -1); // @3/4
    return both + either + nested + called + picked + never + rounds;
}

int main(void) {
    long sum = 0;
    for (int value = 0; value < 100000; value++) // @2/2
        sum += judge(value);
    return sum % 251;
}
