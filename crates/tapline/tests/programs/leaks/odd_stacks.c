/* Allocations from a signal handler on a small stack, from generated code, and under a ruined frame. */
#include "leak.h"

#include <signal.h>
#include <sys/mman.h>

static void handler(int signal) {
    lose(malloc(61));   // @lost 61
}

/* It has no unwind data, and its frame pointer leads to a page that is not there. */
void *ruined(size_t size, void *frame_pointer);
__asm__(".text\n.globl ruined\nruined: push %rbp; mov %rsi, %rbp; mov %rsp, %rax; xchg %rax, %rsp\n"
        "call malloc@PLT; pop %rbp; ret");

static char *guarded(size_t size, int protection) {
    char *pages = mmap(NULL, size + 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + 4096, size, protection);
    return pages + 4096;
}

static char *alternate;

static void on_ruined_frame(int signal) { lose(ruined(63, alternate + 16384 + 64)); }

static NOINLINE void interrupted(void) {
    raise(SIGUSR1);
    raise(SIGUSR2);
    lose(NULL);
}

int main(void) {
    alternate = guarded(16384, PROT_READ | PROT_WRITE);
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = 16384}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_ruined_frame, .sa_flags = SA_ONSTACK}, NULL);
    interrupted();
    memset(alternate, 0, 16384);

    /* push rax; call rsi; pop rcx; ret */
    char *code = memcpy(guarded(4096, PROT_READ | PROT_WRITE | PROT_EXEC), "\x50\xff\xd6\x59\xc3", 5);
    lose(((void *(*)(size_t, void *))code)(62, malloc));
    return 0;
}
