/* Has a large child. With an argument it adopts orphans, as a clone of the child would be once that has ended. */
#include <sys/resource.h>

#include "leak.h"

static void *volatile block;

int main(int count, char **words) {
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, count > 1, 0, 0, 0) == 0);
    unsigned pid = current_pid();
    pid_t child = fork();
    if (child == 0) {
        block = memset(malloc(64 << 20), 1, 64 << 20);
        printf("my pid is %u\n", pid);
        fflush(stdout);
        read_line();
        /* A clone is still a child, or has left its faults in the count of the children that were waited for. */
        siginfo_t info;
        struct rusage children;
        int has_child = waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
        CHECK(getrusage(RUSAGE_CHILDREN, &children) == 0);
        printf("was cloned: %d\n", has_child || children.ru_minflt > 0 || children.ru_maxrss > 0);
        return 0;
    }
    CHECK(wait(NULL) == child && wait(NULL) < 0);
}
