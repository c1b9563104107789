#include "portable.h"

extern "C" int exit_code(void);

static void echo(void *) {
    while (const char *line = read_line()) {
        try {
            throw line;
        } catch (const char *thrown) {
            printf("got %s\n", thrown);
            fflush(stdout);
        }
    }
}

int main() {
    announce();
    join_thread(start_thread(echo, nullptr));
    printf("%d-byte pointers\n", (int)sizeof(void *));
    return exit_code();
}
