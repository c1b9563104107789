/* Connects to the tapline that watches it, and asks nothing. */
#include "portable.h"

int main(void) {
    char name[64];
    sprintf(name, "\\\\.\\pipe\\tapline-%u", current_pid());
    while (CreateFileA(name, GENERIC_READ | GENERIC_WRITE, 0, NULL, OPEN_EXISTING, 0, NULL) == INVALID_HANDLE_VALUE)
        SwitchToThread();
    announce();
    read_line();
    return 0;
}
