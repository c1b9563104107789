/* Stands for a project's tests. Its argument chooses one more thing to do. */
#include "portable.h"
#include "shared.h"

int helper(void);

static void leave_a_child_behind(const char *self) {
#ifdef _WIN32
    char line[] = "tests late";
    STARTUPINFOA startup = {sizeof startup};
    PROCESS_INFORMATION child;
    CreateProcessA(self, line, NULL, NULL, FALSE, 0, NULL, NULL, &startup, &child);
#else
    if (fork() == 0) execl(self, self, "late", (char *)0);
#endif
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    int sum = sign(2) + helper(); // @always
    if (strcmp(mode, "parent") == 0) leave_a_child_behind(argv[0]);
    if (strcmp(mode, "late") == 0) {
        sleep_ms(300);
        return 0; // @child
    }
    if (strcmp(mode, "write") == 0) {
        fclose(fopen(argv[2], "w")); // @write LCOV_EXCL_LINE
    }
    if (strcmp(mode, "break") == 0) {
#ifdef _WIN32
        __debugbreak();
#else
        __asm__ volatile("int3");
#endif
        say("went on"); // @after-break
    }
#ifdef _WIN32
    if (strcmp(mode, "throw") == 0) {
        RaiseException(0xE06D7363, 0, 0, NULL); /* MSVC's code for a C++ exception. */
        say("went on"); // @after-throw
    }
    /* Wine gives the host only the low byte of an exit code. */
    if (strcmp(mode, "report") == 0) printf("exit code %X\n", run_child(argv[2], argv[3]));
#endif
    return 5 + sum; // @end
}
