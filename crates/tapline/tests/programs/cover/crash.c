// Crashes between two lines that no call or jump separates.
static volatile int trace;
static int *volatile nowhere;

static void crashes(void) {
    trace = 1; // @hit
    trace = 2; // @hit
    *nowhere = 3; // @hit
    trace = 4; // @missed
} // @either

int main(void) {
    crashes(); // @hit
    trace = 5; // @missed
    return 0; // @missed
} // @either
