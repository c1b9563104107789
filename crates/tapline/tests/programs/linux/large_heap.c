/* A heap that is large enough to be cloned for a snapshot. Some blocks are held only by memory that a clone lacks.
   Each line of input is an order. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "portable.h"

static void **volatile list;
static void **volatile holders[3];
static volatile sig_atomic_t child_signals;

static void count_signal(int number) { child_signals++; }

static void **hold_in(int sharing, int advice) {
    void **page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    if (madvise(page, 4096, advice) != 0) perror("madvise"), exit(1);
    *page = malloc(555);
    return page;
}

static void fill(void) {
    for (int i = 0; i < 500000; i++) {
        void **block = malloc(120);
        *block = list;
        list = block;
    }
    holders[0] = hold_in(MAP_SHARED, MADV_NORMAL);
    holders[1] = hold_in(MAP_PRIVATE, MADV_DONTFORK);
    holders[2] = hold_in(MAP_PRIVATE, MADV_WIPEONFORK);
    void *volatile lost = malloc(777);
    lost = NULL;
}

/* Frees all that the snapshot must still show as held. */
static void empty(void) {
    for (int i = 0; i < 3; i++) free(*holders[i]), *holders[i] = NULL;
    for (void **next; list; list = next) next = *list, *list = NULL, free(list);
}

static void forbid_clone(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {4, rules};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) perror("seccomp"), exit(1);
}

/* Returns in a child. The parent adopts orphans, as a container's first process does, and minds how they end. */
static void supervise(void) {
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    if (fork() == 0) return;
    for (int status; wait(&status) > 0;)
        if (status != 0) say("a child has crashed"), exit(1);
    exit(0);
}

int main(int argc, char **argv) {
    if (argc > 1) supervise();
    signal(SIGCHLD, count_signal);
    announce();
    for (const char *order; (order = read_line());) {
        if (strstr(order, "fill")) fill();
        if (strstr(order, "empty")) empty();
        if (strstr(order, "confine")) forbid_clone();
        if (strstr(order, "start again")) fprintf(stderr, "did %s\n", order), execlp("cat", "cat", (char *)NULL);
        clear_stack();
        if (waitpid(-1, NULL, WNOHANG) != -1 || errno != ECHILD || child_signals) return say("I have a child"), 1;
        fprintf(stderr, "did %s\n", order);
        if (strstr(order, "quit")) break;
    }
    puts("passed");
}
