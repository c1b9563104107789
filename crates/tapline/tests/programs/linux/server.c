/* Something to attach to. It obeys lines on its input, while its threads do what the case says. */
#include "cases.h"

#include <poll.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/time.h>

static volatile int is_over;
/* Keeps libraries in place while the code is checked. */
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

static void use_plugin(const char *function) {
    pthread_mutex_lock(&loading);
    void *library = load_library(arguments[2]);
    CHECK(library);
    ((void (*)(void))find_symbol(library, function))();
    unload_library(library);
    pthread_mutex_unlock(&loading);
}

static void check_code(size_t spare) {
    pthread_mutex_lock(&loading);
    check_code_is_unpatched(spare);
    pthread_mutex_unlock(&loading);
}

static void serve(void) {
    announce();
    for (const char *order; (order = read_line());) {
        if (!strcmp(order, "leak")) leak(LEAK); // @leak
        if (!strcmp(order, "load")) use_plugin("plugin_leak");
        if (!strcmp(order, "check")) check_code(0);
        if (!strcmp(order, "check all but padding")) check_code(128);
        if (!strcmp(order, "trap")) __asm__ volatile("int3");
        printf("did %s\n", order), fflush(stdout);
    }
    is_over = 1;
}

static void serve_beside(void (*const *bodies)(void *), int count) {
    thread_handle threads[8];
    for (int i = 0; i < count; i++) threads[i] = start_thread(bodies[i], NULL);
    serve();
    for (int i = 0; i < count; i++) join_thread(threads[i]);
}

static void on_trap(int signal, siginfo_t *info, void *context) {
    say("trapped");
}

static void idle(void) { handle(SIGTRAP, on_trap, 0), serve(); }

static void serve_and_exit(void *unused) { await_state(getpid(), 'Z'), serve(), say("passed"), exit(0); }

static void without_main_thread(void) { start_thread(serve_and_exit, NULL), pthread_exit(NULL); }

static void on_farewell(int signal, siginfo_t *info, void *context) { say(strsignal(signal)); }

static void takes_signals(void) {
    handle(SIGINT, on_farewell, SA_RESTART), handle(SIGTERM, on_farewell, SA_RESTART);
    handle(SIGHUP, on_farewell, SA_RESTART), handle(SIGUSR1, on_farewell, SA_RESTART);
    serve();
}

/* None of these calls may return, let alone fail. */
static void in_epoll(void *unused) { epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1), CHECK(!"waits"); }
static void in_sleep(void *unused) { sleep(100000), CHECK(!"sleeps"); }
static void in_poll(void *unused) { poll(NULL, 0, 100000000), CHECK(!"polls"); }

static void in_sigtimedwait(void *unused) {
    sigset_t none;
    sigemptyset(&none), sigtimedwait(&none, NULL, &(struct timespec){100000, 0}), CHECK(!"waits");
}

static void in_recv(void *unused) {
    int pair[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){100000, 0}, sizeof(struct timeval));
    recv(pair[0], pair, 1, 0), CHECK(!"receives");
}

static void serve_when_blocked(void *unused) { await_state(getpid(), 'S'), serve(), say("passed"), exit(0); }

/* The first thread is the one that tapline borrows for its system calls. */
static void blocked(void) {
    void (*const bodies[])(void *) = {in_epoll, in_sleep, in_poll, in_sigtimedwait, in_recv};
    int first = atoi(arguments[2]);
    for (int i = 0; i < 5; i++) start_thread(bodies[i], NULL);
    start_thread(serve_when_blocked, NULL);
    bodies[first](NULL);
}

/* None is small enough to reuse the main thread's box: a dangling pointer into that arena could hide the leak. */
static void allocate_a_little(void *unused) {
    void *blocks[16];
    for (int i = 0; i < 16; i++) blocks[i] = malloc(41 + 40 * i);
    for (int i = 0; i < 16; i++) free(realloc(blocks[i], 300));
}

static void allocating(void *unused) {
    for (unsigned round = 1; !is_over; round++) allocate_a_little(NULL), (void)(round % 32 || usleep(1000));
}

static void starting_threads(void *unused) {
    while (!is_over) join_thread(start_thread(allocate_a_little, NULL)), usleep(500);
}

static void loading_libraries(void *unused) {
    while (!is_over) use_plugin("plugin_ask"), usleep(1000);
}

static void forking(void *unused) {
    while (!is_over) {
        pid_t child = fork();
        if (child == 0) allocate_a_little(NULL), _exit(0);
        CHECK(exit_code_of(child) == 0);
        usleep(5000);
    }
}

static void spawning(void *unused) {
    for (pid_t child; !is_over; usleep(100))
        CHECK(posix_spawn(&child, "/no/such/program", NULL, NULL, arguments, environ) == ENOENT);
}

static void on_tick(int signal, siginfo_t *info, void *context) {}

static void busy(void) { serve_beside((void (*const[])(void *)){allocating, starting_threads, loading_libraries}, 3); }

static void frantic(void) {
    handle(SIGALRM, on_tick, SA_RESTART);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    serve_beside((void (*const[])(void *)){allocating, starting_threads, loading_libraries, forking, spawning}, 5);
}

RUN_CASES(CASE(idle), CASE(without_main_thread), CASE(takes_signals), CASE(blocked), CASE(busy), CASE(frantic))
