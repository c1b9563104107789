/* The program takes one way through this, and its library the other. */
static int sign(int number) {
    if (number < 0)
        return -1; // @negative
    return 1; // @positive
}
