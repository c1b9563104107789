// Lines that hold a brace or a keyword, and to which compilers give the code of a neighbour.
struct Guard { ~Guard() {} };
static volatile int trace;

static void chain(int value) {
    if (value == 1) { // @1/2
        Guard guard;
        trace = 1;
    } else if (value == 2) { // @missed @0/2
        trace = 2; // @missed
    } else { // @absent
        trace = 3; // @missed
    }
}

static void once() {
    while (true) {
        trace = 4;
        if (trace == 4) // @1/2
            return;
        trace = 5; // @missed
    } // @either
}

int main(int count, char **) {
    chain(count);
    once();
    return 0;
}
