/* Forks children that allocate nothing, and prints how much its tracer's peak memory grew meanwhile. */
#include "leak.h"

static void *volatile list;

static long tracers_peak_kb(void) {
    char line[256];
    long peak = -1;
    sprintf(line, "/proc/%d/status", getppid());
    FILE *status = fopen(line, "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &peak);
    fclose(status);
    return peak;
}

int main(void) {
    for (long i = 0; i < 1000000; i++) {
        void **node = malloc(40);
        *node = list;
        list = node;
    }
    long before = tracers_peak_kb();
    for (int i = 0; i < 10; i++) {
        if (fork() == 0) _exit(0);
        wait(NULL);
    }
    printf("%ld\n", tracers_peak_kb() - before);
}
