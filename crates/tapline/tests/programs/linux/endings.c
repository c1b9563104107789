/* However it ends, one block is lost while other threads hold theirs in registers alone. */
#include "cases.h"

static volatile int holders;

static void hold(void *in_vector) {
    volatile unsigned long hidden = ~(unsigned long)malloc(1000);
    clear_stack();
    __asm__ volatile("mov %1, %%rbx; not %%rbx; test %2, %2; jz 1f; movq %%rbx, %%xmm9; xor %%ebx, %%ebx\n"
                     "1: lock incl %0\n"
                     "2: mov $34, %%eax; syscall; jmp 2b" /* pause */
                     : "+m"(holders)
                     : "m"(hidden), "r"(in_vector)
                     : "rax", "rbx", "rcx", "r11", "xmm9");
}

static void prepare(void) {
    start_thread(hold, NULL), start_thread(hold, "");
    while (holders < 2) sleep_ms(1);
    leak(LEAK); // @prepare
}

static void exits_at_once(void) { prepare(), _exit(0); }
static void aborts(void) { prepare(), abort(); }
static void crashes(void) { prepare(), *(volatile int *)8 = 0; }
static void is_killed(void) { prepare(), kill(getpid(), SIGKILL); }
static void exit_from_thread(void *unused) { exit(7); }
static void exits_from_a_thread(void) { prepare(), join_thread(start_thread(exit_from_thread, NULL)); }

static void ends_its_only_thread(void) {
    leak(LEAK); // @ends_its_only_thread
    syscall(SYS_exit, 9);
}

static __thread void *volatile in_tls;
static volatile pid_t worker;

static void *work(void *argument) {
    void *volatile on_stack = malloc(2);
    in_tls = malloc(4);
    worker = syscall(SYS_gettid);
    return on_stack && !argument ? malloc(1000) : NULL;
}

static NOINLINE pthread_t start_work(size_t argument_size) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, argument_size ? malloc(argument_size) : NULL);
    return thread;
}

/* glibc keeps the stacks of both. The result of the second can still be had. */
static void leaves_ended_threads(void) {
    pthread_t joined = start_work(1);
    while (!worker) sleep_ms(1);
    worker = 0, start_work(0);
    while (!worker) sleep_ms(1);
    await_state(worker, 0);
    pthread_join(joined, NULL);
    clear_stack();
}

static void *do_nothing(void *unused) { return NULL; }

static void reuses_a_stack_of_its_own(void) {
    static void *volatile memory[1 << 14] __attribute__((aligned(4096)));
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes), pthread_attr_setstack(&attributes, (void *)memory, sizeof memory);
    pthread_create(&thread, &attributes, do_nothing, NULL), pthread_join(thread, NULL);
    memory[0] = malloc(1000);
    leak(LEAK); // @reuses_a_stack_of_its_own
}

RUN_CASES(CASE(exits_at_once), CASE(aborts), CASE(crashes), CASE(is_killed), CASE(exits_from_a_thread),
          CASE(ends_its_only_thread), CASE(leaves_ended_threads), CASE(reuses_a_stack_of_its_own))
