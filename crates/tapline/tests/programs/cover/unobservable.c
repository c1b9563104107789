// After a jump that cannot be followed nothing may be moved, so a branch is watched only for its first few rounds.
#include <stdio.h>

static int sum;
static volatile long nothing;

static void choose(int round) {
    if (round != 999) // @late
        sum++;
    sum += 2;
    __asm__ volatile("lea 1f(%%rip), %%rax; add %0, %%rax; jmp *%%rax; 1:" : : "m"(nothing) : "rax");
}

int main(void) {
    for (int round = 0; round < 1000; round++) choose(round);
    printf("%d\n", sum);
    return 0;
}
