// Lines after a call that does not come back are missed, though nothing in the code says that it will not.
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

static volatile int trace;
static volatile bool always = true;

static void throws() {
    if (always) throw 1; // @hit
} // @either

static void exits() {
    if (always) exit(3); // @hit
} // @either

static void never_called() { // @either
    trace = 1; // @missed
} // @either

int main() {
    try {
        trace = 2; // @hit
        throws(); // @hit
        trace = 3; // @missed
        never_called(); // @missed
    } catch (int) {
        trace = 4; // @hit
    } catch (double) { // @either
        trace = 5; // @missed
    } // @either
    trace = 6; // @hit
    exits(); // @hit
    trace = 7; // @missed
    return 0; // @missed
} // @either
