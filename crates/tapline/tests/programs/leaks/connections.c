/* Serves each line of input in a child that keeps 1 MiB to its end, and loses 10 bytes. */
#include "leak.h"

static void *volatile session;

int main(int count, char **words) {
    if (count > 1) {
        session = malloc(1 << 20); // @session
        lose(malloc(10));
        clear_stack();
        return 0;
    }
    announce();
    for (const char *line; (line = read_line()); say(line)) run_child(words[0], "serve");
}
