/* The entry point of a program. Rust reads the command line itself. */
void shim_init(void);
int main(int, char **);
__declspec(dllimport) void exit(int);

void mainCRTStartup(void) {
    shim_init();
    exit(main(0, 0));
}
