/* Allocates from code that belongs to no module, has no unwind data, and leaves a wild frame pointer. */
#include "leak.h"

#ifdef _WIN64
/* push rbp; push 8; pop rbp; sub rsp, 32; call rdx; add rsp, 32; pop rbp; ret */
static const char code[] = "\x55\x6a\x08\x5d\x48\x83\xec\x20\xff\xd2\x48\x83\xc4\x20\x5d\xc3";
#else
/* push ebp; push 8; pop ebp; push [esp + 8]; call [esp + 16]; pop ecx; pop ebp; ret */
static const char code[] = "\x55\x6a\x08\x5d\xff\x74\x24\x08\xff\x54\x24\x10\x59\x5d\xc3";
#endif

static NOINLINE void leak(void) {
    void *page = VirtualAlloc(NULL, 4096, MEM_COMMIT | MEM_RESERVE, PAGE_EXECUTE_READWRITE);
    lose(((void *(*)(size_t, void *))memcpy(page, code, sizeof code))(62, malloc));
}

int main(void) {
    leak();
    clear_stack();
    return 0;
}
