/* Times, in milliseconds, three things that the end of a child with many blocks must not delay. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void *volatile list;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

static void fill(long blocks) {
    for (long i = 0; i < blocks; i++) {
        void **node = malloc(16);
        *node = list;
        list = node;
    }
}

static void on_tick(int number) {}

/* From SIGKILL until the child's files close. */
static double kill_time(long blocks) {
    int ends[2];
    char byte = 0;
    if (pipe(ends)) abort();
    pid_t child = fork();
    if (child == 0) {
        fill(blocks);
        if (write(ends[1], &byte, 1) == 1) pause();
    }
    close(ends[1]);
    if (read(ends[0], &byte, 1) != 1) abort();
    double start = now();
    kill(child, SIGKILL);
    if (read(ends[0], &byte, 1) != 0) abort();
    wait(NULL);
    return now() - start;
}

/* Between the parent's signals, which come every 10 ms, while the child exits. */
static double longest_gap(long blocks) {
    pid_t child = fork();
    if (child == 0) fill(blocks), _exit(0);
    signal(SIGALRM, on_tick);
    ualarm(10000, 10000);
    double longest = 0;
    for (double last = now(); waitpid(child, NULL, WNOHANG) == 0; last = now()) {
        pause();
        if (now() - last > longest) longest = now() - last;
    }
    ualarm(0, 0);
    return longest;
}

/* Of a child that inherits the blocks and allocates none. */
static double fork_time(long blocks) {
    fill(blocks);
    double start = now();
    for (int i = 0; i < 10; i++) {
        if (fork() == 0) _exit(0);
        wait(NULL);
    }
    return (now() - start) / 10;
}

int main(int count, char **words) {
    long blocks = atol(words[1]);
    fprintf(stderr, "kill_ms=%f\n", kill_time(blocks));
    fprintf(stderr, "gap_ms=%f\n", longest_gap(blocks));
    fprintf(stderr, "fork_ms=%f\n", fork_time(blocks / 5));
}
