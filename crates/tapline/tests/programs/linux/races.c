#include "cases.h"

enum { THREADS = 6 };
static pthread_barrier_t start;

static void run_together(void (*body)(void *), int waits) {
    thread_handle threads[THREADS];
    pthread_barrier_init(&start, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) threads[i] = start_thread(body, NULL);
    pthread_barrier_wait(&start);
    for (int i = 0; waits && i < THREADS; i++) join_thread(threads[i]);
}

static void allocate_for_ever(void *unused) {
    pthread_barrier_wait(&start);
    for (size_t size = 1;; size = size * 7 % 5003) free(realloc(malloc(size), size + 100));
}

/* The leak comes first, or it could take the place of a block that a thread still has a stale pointer to. */
static void exit_while_threads_allocate(void) {
    leak(LEAK); // @exit_while_threads_allocate
    run_together(allocate_for_ever, 0);
}

static void nothing(void *unused) {}

static void multiply_for_ever(void *unused) {
    pthread_barrier_wait(&start);
    for (;;) {
        join_thread(start_thread(nothing, NULL));
        pid_t child = fork();
        if (child == 0) _exit(0);
        CHECK(exit_code_of(child) == 0);
    }
}

static void exit_while_threads_multiply(void) {
    run_together(multiply_for_ever, 0);
    sleep_ms(3);
    leak(LEAK); // @exit_while_threads_multiply
}

static void fork_often(void *unused) {
    pthread_barrier_wait(&start);
    for (int i = 0; i < 3; i++) {
        void *block = malloc(100);
        pid_t child = i % 2 ? vfork() : fork();
        if (child == 0) _exit(i);
        free(block);
        CHECK(exit_code_of(child) == i);
    }
}

static void fork_storm(void) {
    run_together(fork_often, 1);
    leak(LEAK); // @fork_storm
}

static volatile int received;

static void count(int signal, siginfo_t *info, void *context) { __sync_fetch_and_add(&received, 1); }

static void signal_often(void *unused) {
    pthread_barrier_wait(&start);
    for (int i = 0; i < 50; i++) {
        CHECK(sigqueue(getpid(), SIGRTMIN + i % 3, (union sigval){0}) == 0);
        free(malloc(64));
        if (i % 10 == 0) __asm__ volatile("int3");
    }
}

static void signal_storm(void) {
    for (int i = 0; i < 3; i++) handle(SIGRTMIN + i, count, SA_RESTART);
    handle(SIGTRAP, count, 0);
    run_together(signal_often, 1);
    while (received < THREADS * 55) sleep_ms(1);
    CHECK(received == THREADS * 55);
    leak(LEAK); // @signal_storm
}

#define STEP(n) if (pthread_barrier_wait(&start), sum % 2) sum += 2 * n; else sum += n;

static void take_steps(void *unused) {
    unsigned long sum = 0;
    STEP(0x100000001)
    STEP(0x200000003)
    STEP(0x300000005)
    STEP(0x400000007)
    CHECK(sum == 0x100000001 + 2 * (0x200000003 + 0x300000005 + 0x400000007));
}

static void threads_race_to_one_line(void) {
    thread_handle threads[THREADS];
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) threads[i] = start_thread(take_steps, NULL);
    for (int i = 0; i < THREADS; i++) join_thread(threads[i]);
    leak(LEAK); // @threads_race_to_one_line
}

static void executed(void) {
    leak(LEAK); // @threads_race_to_execute
}

static void execute(void *unused) {
    pthread_barrier_wait(&start);
    execl(arguments[0], arguments[0], "executed", (char *)0);
}

static void threads_race_to_execute(void) { run_together(execute, 1); }

static void sleep_for_ever(void *unused) {
    for (;;) pause();
}

static void execute_again(void *unused) { execv(arguments[0], arguments); }

static void executes_for_ever(void) {
    for (int i = 0; i < 20; i++) start_thread(sleep_for_ever, NULL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0), say("executing");
    join_thread(start_thread(execute_again, NULL));
}

RUN_CASES(CASE(exit_while_threads_allocate), CASE(exit_while_threads_multiply), CASE(fork_storm), CASE(signal_storm),
          CASE(threads_race_to_one_line), CASE(executed), CASE(threads_race_to_execute), CASE(executes_for_ever))
