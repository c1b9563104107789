#include "cases.h"

#include <sched.h>
#include <spawn.h>

static void child(void) {
    leak(LEAK); // @child
}

static void become_child(void *unused) { execl(arguments[0], arguments[0], "child", (char *)0), _exit(127); }

static void idle(void *unused) {
    for (;;) pause();
}

static void forks(void) {
    pid_t pid = fork();
    if (pid == 0) child(), _exit(3);
    CHECK(exit_code_of(pid) == 3);
}

static void vforks(void) {
    pid_t pid = vfork();
    if (pid == 0) _exit(4);
    CHECK(exit_code_of(pid) == 4);
    pid = vfork();
    if (pid == 0) become_child(NULL);
    CHECK(exit_code_of(pid) == 0);
}

static void spawns(void) {
    pid_t pid;
    char *words[] = {arguments[0], "child", NULL};
    start_thread(idle, NULL);
    CHECK(posix_spawn(&pid, "/no/such/program", NULL, NULL, words, environ) == ENOENT);
    CHECK(posix_spawn(&pid, arguments[0], NULL, NULL, words, environ) == 0 && exit_code_of(pid) == 0);
}

static int share_memory(void *flag) {
    *(volatile int *)flag = 1;
    return 6;
}

static void clones_its_memory(void) {
    static char stack[1 << 16] __attribute__((aligned(16)));
    int flag = 0;
    CHECK(exit_code_of(clone(share_memory, stack + sizeof stack, CLONE_VM, &flag)) == 6 && flag);
    child();
}

static void executes_from_a_thread(void) {
    start_thread(idle, NULL);
    start_thread(become_child, NULL);
    idle(NULL);
}

static void forks_twice(void) {
    int done[2];
    CHECK(pipe(done) == 0);
    pid_t middle = fork();
    if (middle == 0) {
        middle = getpid();
        if (fork()) _exit(0);
        while (getppid() == middle) sleep_ms(1);
        child(), _exit(0);
    }
    close(done[1]);
    CHECK(exit_code_of(middle) == 0 && read(done[0], &middle, 1) == 0);
}

static void outlive_main(void *unused) {
    await_state(getpid(), 'Z');
    forks();
}

static void main_thread_ends_first(void) {
    start_thread(outlive_main, NULL);
    pthread_exit(NULL);
}

static void aborts_before_its_child_ends(void) {
    pid_t parent = getpid();
    if (fork()) abort();
    while (getppid() == parent) sleep_ms(1);
    child(), _exit(0);
}

static void kills_its_server(void) {
    pid_t server = fork();
    if (server == 0) start_thread(idle, NULL), child(), raise(SIGSTOP);
    CHECK(waitpid(server, NULL, WUNTRACED) == server);
    kill(server, SIGKILL);
    CHECK(exit_code_of(server) == 128 + SIGKILL);
}

static void forks_while_undumpable(void) {
    prctl(PR_SET_DUMPABLE, 0);
    pid_t pid = fork();
    if (pid == 0) child(), _exit(prctl(PR_GET_DUMPABLE));
    CHECK(exit_code_of(pid) == 0);
}

static void forks_a_clean_child(void) {
    pid_t pid = fork();
    if (pid == 0) check_code_is_unpatched(0), child(), _exit(0);
    CHECK(exit_code_of(pid) == 0);
    spawns();
}

RUN_CASES(CASE(child), CASE(forks), CASE(vforks), CASE(spawns), CASE(clones_its_memory), CASE(executes_from_a_thread),
          CASE(forks_twice), CASE(main_thread_ends_first), CASE(aborts_before_its_child_ends), CASE(kills_its_server),
          CASE(forks_while_undumpable), CASE(forks_a_clean_child))
