// Answers commands for ever, while threads keep busy.
#include "portable.h"

static volatile unsigned spins;

static void spin(void *unused) {
    for (unsigned round = 0;; round++) {
        if (round % 3 == 0) spins++;
        if (round % 4096 == 0) sleep_ms(1);
    }
}

// Sums the program's read-only memory, and measures the executable memory that belongs to no file.
static void survey(unsigned *sum, unsigned long *foreign) {
#ifdef _WIN32
    MEMORY_BASIC_INFORMATION region;
    for (char *at = 0; VirtualQuery(at, &region, sizeof region); at += region.RegionSize) {
        int is_code = region.Protect == PAGE_EXECUTE_READ;
        if (region.AllocationBase == GetModuleHandleA(NULL) && (is_code || region.Protect == PAGE_READONLY))
            for (size_t index = 0; index < region.RegionSize; index++) *sum = *sum * 31 + at[index];
        if (region.Type == MEM_PRIVATE && is_code) *foreign += (unsigned long)region.RegionSize;
    }
#else
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char text[1024], access[8], *start, *end; fgets(text, sizeof text, maps);) {
        sscanf(text, "%p-%p %7s", (void **)&start, (void **)&end, access);
        if (strstr(text, "/server\n") && access[1] == '-')
            for (char *at = start; at < end; at++) *sum = *sum * 31 + *at;
        if (access[2] == 'x' && !strchr(text, '/')) *foreign += end - start;
    }
    fclose(maps);
#endif
}

static int answer(int letter) {
    int result = 0;
    switch (letter) {
    case 'a':
        result += 1; // @a
    case 'b':
        result += 2; // @b
        break;
    case 'c':
        result += 3; // @c
        break;
    case 'd':
        result += 4;
    case 'e':
        result += 5;
        break;
    case 'f':
        result += 6;
    }
    if (letter == 'z') result = -1;
    return result;
}

int main(void) {
    const char *line;
    int served = 0; // @start
    start_thread(spin, NULL), start_thread(spin, NULL); // @start
    announce(); // @start
    while ((line = read_line())) {
        served++; // @loop
        if (strcmp(line, "survey") == 0) {
            unsigned sum = 0;
            unsigned long foreign = 0;
            survey(&sum, &foreign);
            printf("reply %d: %u %lu\n", served, sum, foreign);
        } else {
            printf("reply %d: %d\n", served, answer(line[0]));
        }
        fflush(stdout); // @loop
    }
    return 0;
}
