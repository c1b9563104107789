// What linkers do to functions: `unused` is dropped, and `left` and `right` can be folded into one.
volatile int sink;

#define TEN(code) code code code code code code code code code code

// So large that, moved to address 0, it reaches into the code that is kept.
void unused(void) {
    TEN(TEN(TEN(sink = sink * 3 + 1;)))
    TEN(TEN(sink++;)) // @dropped
}

int left(int value) {
    return value * 7 + sink; // @folded
}

int right(int value) {
    return value * 7 + sink; // @folded
}

int main(int argc, char **argv) {
    return argc > 5 ? right(argc) : left(argc) - 7; // @kept
}
