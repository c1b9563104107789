/* Overwrites tapline's memory: every word in use with "zeros" or "noise", or a few of them as a seed says. Linked
   statically, it has no anonymous mappings of its own above the heap. */
#include <stdint.h>
#include <sys/syscall.h>

#include "portable.h"

static void *kept[64];
static char maps[1 << 16];
static uint64_t state = 1;

static uint64_t noise(void) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state ^ state >> 32;
}

static uint64_t damaged(uint64_t word, const char *how) {
    if (strcmp(how, "zeros") == 0) return 0;
    if (strcmp(how, "noise") == 0) return noise();
    switch (noise() % 40) {
    case 0: return 0;
    case 1: return noise();
    case 2: return word ^ (uint64_t)1 << noise() % 64;
    case 3: return (uintptr_t)kept[noise() % 64];
    case 4: return UINT64_MAX;
    default: return word;
    }
}

int main(int argc, char **argv) {
    for (int i = 0; i < 64; i++) kept[i] = i % 2 ? malloc(i * 40) : calloc(1, i);
    state += atoi(argv[1]);
    FILE *file = fopen("/proc/self/maps", "r");
    fread(maps, 1, sizeof maps - 1, file);
    uintptr_t heap_end = (uintptr_t)sbrk(0), words = 0;

    for (char *line = strtok(maps, "\n"); line; line = strtok(NULL, "\n")) {
        uintptr_t start = strtoul(line, &line, 16), end = strtoul(line + 1, &line, 16);
        if (start < heap_end || strncmp(line, " rw-p", 5) || strpbrk(line, "/[")) continue;
        for (uint64_t *word = (uint64_t *)start; word < (uint64_t *)end; word++)
            if (*word) *word = damaged(*word, argv[1]), words++;
    }
    // A hooked call would now follow the damaged pointers.
    syscall(SYS_exit_group, words > 100 ? 0 : 1);
}
