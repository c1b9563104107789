/* Shows what a program inherits, or starts one in some setting: `setting CASE PROGRAM [ARG...]`. */
#include "cases.h"

#include <stddef.h>
#include <sys/personality.h>
#include <sys/resource.h>

/* Classic BPF. */
struct instruction { unsigned short code; unsigned char if_true, if_false; unsigned operand; };
enum { LOAD = 0x20, IF_EQUAL = 0x15, RETURN = 0x06, KILL = 0x80000000, FAIL = 0x00050000, ALLOW = 0x7fff0000 };

static void show(void) {
    char line[256];
    struct rlimit files;
    for (char **word = arguments; *word; word++) printf("argument [%s]\n", *word);
    for (char **entry = environ; *entry; entry++) printf("variable %s\n", *entry);
    for (int descriptor = 0; descriptor < 256; descriptor++)
        if (fcntl(descriptor, F_GETFD) != -1) printf("descriptor %d\n", descriptor);
    getrlimit(RLIMIT_NOFILE, &files);
    printf("files %ld, group %d\n", (long)files.rlim_cur, getpgrp() == getpid() || getpgrp() == getppid());
    FILE *status = fopen("/proc/self/status", "r"), *persona = fopen("/proc/self/personality", "r");
    while (fgets(line, sizeof line, status))
        if (strstr(line, "SigBlk") || strstr(line, "SigIgn") || strstr(line, "Cpus_allowed")) fputs(line, stdout);
    fputs(fgets(line, sizeof line, persona), stdout);
    fclose(status), fclose(persona);
}

static void go_on(void) { execvp(arguments[2], arguments + 2), CHECK(!"started"); }

static void filter(unsigned call, unsigned verdict) {
    struct instruction code[] = {{LOAD, 0, 0, 0}, {IF_EQUAL, 0, 1, call}, {RETURN, 0, 0, verdict}, {RETURN, 0, 0, ALLOW}};
    struct { unsigned short length; struct instruction *code; } program = {4, code};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, 2, &program) == 0);
}

static void plain(void) { go_on(); }

static void unusual(void) {
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files), files.rlim_cur = 200, setrlimit(RLIMIT_NOFILE, &files);
    signal(SIGPIPE, SIG_IGN), signal(SIGHUP, SIG_IGN), signal(SIGCHLD, SIG_IGN), signal(SIGTRAP, SIG_IGN);
    mask(SIG_BLOCK, SIGCHLD), mask(SIG_BLOCK, SIGTERM), mask(SIG_BLOCK, SIGURG), mask(SIG_BLOCK, SIGRTMIN + 3);
    dup2(1, 9), close(0);
    filter(SYS_personality, FAIL | EPERM);
    go_on();
}

static void without_ptrace(void) { filter(SYS_ptrace, FAIL | EPERM), go_on(); }

static void with_little_address_space(void) { setrlimit(RLIMIT_AS, &(struct rlimit){16 << 20, 16 << 20}), go_on(); }

static void forbids_mprotect(void) {
    free(malloc(1)), say("ready");
    filter(SYS_mprotect, KILL);
    announce();
    while (read_line()) leak(LEAK), say("leaked");
}

RUN_CASES(CASE(show), CASE(plain), CASE(unusual), CASE(without_ptrace), CASE(with_little_address_space),
          CASE(forbids_mprotect))
