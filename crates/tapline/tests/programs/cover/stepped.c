// Waits in a signal handler, having been interrupted just after a jump.
#define _GNU_SOURCE
#include <signal.h>
#include <ucontext.h>

#include "portable.h"

int stepped(int is_taken);
extern const char stepped_target[];

static void handle(int number, siginfo_t *info, void *context) {
    enum { TRAP_FLAG = 0x100 };
    // The saved state is far from the top of the stack.
    char ballast[200000] = "";
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    registers[REG_EFL] &= ~TRAP_FLAG;
    say(registers[REG_RIP] == (greg_t)stepped_target ? "stopped at the target" : "stopped on the way");
    read_line();
}

int main(void) {
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = handle, .sa_flags = SA_SIGINFO}, NULL);
    announce();
    read_line();
    printf("got %d\n", stepped(1));
    return 0;
}
