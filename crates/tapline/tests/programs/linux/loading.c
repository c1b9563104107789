#include "cases.h"

#include <link.h>

EXPORT int whose(void) { return 0; }

static int use(const char *name, int flags) {
    void *library = dlopen(name, RTLD_NOW | flags);
    CHECK(library);
    ((void (*)(void))dlsym(library, "plugin_leak"))();
    int answer = ((int (*)(void))dlsym(library, "plugin_ask"))();
    dlclose(library);
    return answer;
}

/* The names are found through $ORIGIN, and with glibc the second library takes the first one's address. */
static void one_after_another(void) {
    CHECK(use("libfirst.so", 0) == 0);
#ifdef __GLIBC__
    CHECK(use("libsecond.so", RTLD_DEEPBIND) == 200);
#else
    CHECK(use("libsecond.so", 0) == 0);
#endif
}

static volatile int urgent;

static void on_urgent(int signal, siginfo_t *info, void *context) { urgent += info->si_value.sival_int; }

/* tapline learns of libraries through this very signal. */
static void with_sigurg_pending(void) {
    handle(SIGURG, on_urgent, 0);
    mask(SIG_BLOCK, SIGURG);
    sigqueue(getpid(), SIGURG, (union sigval){.sival_int = 7});
    one_after_another();
    CHECK(urgent == 0 && is_blocked(SIGURG) && !is_blocked(SIGTERM));
    mask(SIG_UNBLOCK, SIGURG);
    CHECK(urgent == 7);
}

#ifdef __GLIBC__
static void in_a_namespace(void) {
    void *library = dlmopen(LM_ID_NEWLM, "libfirst.so", RTLD_NOW);
    CHECK(library);
    ((void (*)(void))dlsym(library, "plugin_leak"))();
    one_after_another();
}
#else
static void in_a_namespace(void) {}
#endif

/* The loader's list no longer names the first library, which is still there and has lines yet to run. */
static void with_the_list_overwritten(void) {
    struct link_map *first = dlopen("libfirst.so", RTLD_NOW);
    CHECK(first);
    void *dynamic = first->l_ld;
    first->l_ld = NULL;
    CHECK(dlopen("libsecond.so", RTLD_NOW));
    first->l_ld = dynamic;
    ((void (*)(void))dlsym(first, "plugin_leak"))();
}

RUN_CASES(CASE(one_after_another), CASE(with_sigurg_pending), CASE(in_a_namespace), CASE(with_the_list_overwritten))
