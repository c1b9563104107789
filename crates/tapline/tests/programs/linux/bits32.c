/* Needs no C library, so that no 32-bit one has to be installed. */
void _start(void) { __asm__ volatile("int $0x80" : : "a"(1), "b"(42)); }
