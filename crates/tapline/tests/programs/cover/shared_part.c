// Linked into two programs, each of which runs half of it.
int shared_part(int who) {
    if (who == 1) // @hit
        return 10; // @hit
    if (who == 2) // @hit
        return 20; // @hit
    return 30; // @missed
}
