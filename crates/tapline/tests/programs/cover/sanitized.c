// Sanitizers check nearly every access and sum, each with jumps of its own.
static int sum(const char *values, int count) {
    int total = 0;
    for (int index = 0; index < count; index++) // @2/2
        total += values[index] * 2;
    if (values[0] > 100) // @1/2
        total = 0; // @missed
    return total;
}

int main(void) {
    char values[3] = {1, 2, 3};
    return sum(values, 3) - 12;
}
