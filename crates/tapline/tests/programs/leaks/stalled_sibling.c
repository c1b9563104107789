/* Succeeds once it has had many signals, each of which goes through the tracer, while a child was held at its exit. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#include "leak.h"

static void *volatile block;

static void on_signal(int number) {}

static int is_stopped_by_tracer(pid_t pid) {
    char text[512] = "";
    sprintf(text, "/proc/%d/stat", pid);
    int file = open(text, O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0 && close(file) == 0);
    return strrchr(text, ')')[2] == 't';
}

int main(void) {
    volatile int *is_exiting = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    signal(SIGUSR1, on_signal);
    /* On a busy machine this process may not get to run at the right time. */
    for (int attempt = 0; attempt < 20; attempt++) {
        *is_exiting = 0;
        pid_t child = fork();
        if (child == 0) {
            block = memset(malloc(200 << 20), 1, 200 << 20);
            *is_exiting = 1;
            _exit(0);
        }
        int signals = 0;
        while (waitpid(child, NULL, WNOHANG) == 0) {
            raise(SIGUSR1);
            signals += *is_exiting && is_stopped_by_tracer(child);
        }
        if (signals >= 20) return 0;
    }
    return 1;
}
