/* Does what its arguments say, one after the other. `serve` takes further orders from standard input. */
#include <signal.h>

#include "portable.h"

static void *volatile kept[4096];
static int kept_count;
static const char *self;

static NOINLINE void leak(void) {
    void *volatile block = malloc(77); // @leak
    block = NULL;
}

static NOINLINE void grow(void) {
    kept[kept_count++ % 4096] = malloc(1000); // @grow
}

static NOINLINE void hoard(void) {
    kept[kept_count++ % 4096] = malloc(5000000); // @hoard
}

static void obey(const char *order) {
    if (!strcmp(order, "leak")) leak();
    if (!strcmp(order, "grow")) grow();
    if (!strcmp(order, "hoard")) hoard();
    if (!strcmp(order, "abort")) abort();
    if (!strcmp(order, "child")) printf("the child gave %d\n", run_child(self, "leak"));
    if (!strcmp(order, "touch")) fclose(fopen("touched", "w"));
    if (!strncmp(order, "say:", 4)) say(order + 4);
    if (!strncmp(order, "exit:", 5)) clear_stack(), exit(atoi(order + 5));
#ifndef _WIN32
    if (!strcmp(order, "deaf")) signal(SIGINT, SIG_IGN), signal(SIGTERM, SIG_IGN);
    if (!strcmp(order, "kill")) raise(SIGKILL);
    /* The child takes the remaining orders, and the parent ends at once. */
    if (!strcmp(order, "daemon") && fork()) exit(0);
#endif
    if (!strcmp(order, "serve")) {
        announce();
        for (const char *line; (line = read_line());) obey(line), clear_stack(), say("obeyed");
    }
}

int main(int argc, char **argv) {
    self = argv[0];
    for (int i = 1; i < argc; i++) obey(argv[i]);
    clear_stack();
    return 0;
}
