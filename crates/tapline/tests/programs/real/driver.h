/* What the drivers of Lua and SQLite share: `PROGRAM [--leak] SCRIPT [ARG...]`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Writing through it keeps an optimizer from removing the planted leak. */
static void *volatile planted;

/* Skips `--leak`, and tells whether it was there. */
static int take_leak_flag(char ***argv) {
    int found = (*argv)[1] && strcmp((*argv)[1], "--leak") == 0;
    *argv += found;
    if (!(*argv)[1]) {
        fputs("usage: [--leak] SCRIPT [ARG...]\n", stderr);
        exit(2);
    }
    return found;
}
