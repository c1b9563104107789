// Each marker says how many ways of the line's branches are taken, and how many there are.
#include <stdio.h>

static int sum;

static int is_odd(int value) { return value & 1; }

static void conditions(int value) {
    if (value >= 0) // @1/2
        sum++;
    if (value < 0) // @1/2
        sum--; // @missed
    if (value == 99999) // @2/2
        sum += 2;
    if (value >= 0 && value < 5) // @3/4
        sum += 3;
    if (value < 0 || value > 7) // @3/4
        sum += 4;
    if (is_odd(value)) // @2/2
        sum += 5;
    do {
        sum++;
    } while (value < 0); // @1/2
}

static void long_jumps(int value) {
#define TEN(step) step step step step step step step step step step
    if (value != 77777) { // @2/2
        TEN(sum += value & 3; sum ^= 5;)
    }
    if (value >= 0) { // @1/2
        TEN(sum += value & 3; sum ^= 5;)
    }
}

// gcc starts the row of the last line on the way that is not taken.
static void one_arm(int value) {
    if (value >= 0) // @1/2
        is_odd(1);
    else
        is_odd(2); // @missed
} // @hit

static void floats(double value) {
    if (value == 3.0) // @2/2
        sum++;
    if (value != -1.0) // @1/2
        sum++;
}

// Cases 1 and 5 are reached only by falling into them, and case 3 both ways.
static void table(int value) {
    switch (value) { // @6/8
    case 0:
        sum += 1;
    case 1:
        sum += 2; // @hit
        break;
    case 2:
        sum += 3;
    case 3:
        sum += 4;
        break;
    case 4:
        sum += 5;
    case 5:
        sum += 6; // @hit
        break;
    case 7:
        sum += 7;
        break;
    default:
        sum += 8;
    }
}

static void sparse(int value) {
    switch (value) { // @3/4
    case -5000: // @either
        sum += 1; // @missed
        break; // @either
    case 10:
        sum += 2;
        break;
    case 90000:
        sum += 3;
        break;
    default:
        sum += 4;
    }
}

int main(void) {
    for (int value = 0; value < 100000; value++) { // @2/2
        conditions(value);
        long_jumps(value);
        one_arm(value);
        floats(value);
        table(value == 1 || value == 5 ? 0 : value == 3 ? 0 : value == 88888 ? 3 : value == 6 ? 0 : value);
        sparse(value);
        sum &= 0xffff;
    }
    printf("%d\n", sum);
    return 0;
}
