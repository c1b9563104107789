// gcc makes `neg` and `cmov` of this, which for 0 pick the operand that the source does not.
static int magnitude(int value) {
    return value < 0 ? -value : value; // @tie
}

static int sign(int value) {
    return value < 0 ? -value : value; // @plain
}

int main(int count, char **) { return magnitude(count) + magnitude(0) + sign(count) + sign(-count) - 3; }
