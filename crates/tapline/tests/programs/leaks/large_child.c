/* Runs itself as a child that holds some 150 MB and loses one block. With `kill`, the child is killed. */
#include "leak.h"

#ifndef _WIN32
#include <signal.h>
#endif

#define BLOCKS 150000

static void *volatile list;

static NOINLINE void fill(void) {
    for (int i = 0; i < BLOCKS; i++) {
        void **node = memset(malloc(1000), 1, 1000); // @fill
        *node = list;
        list = node;
    }
    lose(malloc(77)); // @leak
}

int main(int count, char **words) {
    if (strcmp(words[1], "exit") == 0 || strcmp(words[1], "kill") == 0) {
        run_child(words[0], words[1][0] == 'e' ? "ends" : "is-killed");
        return 0;
    }
#ifdef _WIN32
    if (atoi(words[1])) return !TerminateProcess(OpenProcess(PROCESS_TERMINATE, FALSE, atoi(words[1])), 9);
#endif
    fill();
    clear_stack();
    if (strcmp(words[1], "is-killed") == 0) {
#ifdef _WIN32
        char pid[16];
        sprintf(pid, "%u", current_pid());
        run_child(words[0], pid);
#else
        raise(SIGKILL);
#endif
    }
    return 0;
}
