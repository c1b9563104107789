/* Allocators whose first bytes are awkward to move. Each returns a block from a static heap. */
#include "leak.h"

char heap[4096], *heap_next = heap;

#define FUNCTION(name, body) ".globl " #name "\n.type " #name ", @function\n" #name ":\n" body "\n.size " #name ", . - " #name "\n"
#define PADDING ".fill 8, 1, 0xcc\n"
__asm__(".text\n" PADDING
    FUNCTION(bump, "mov heap_next(%rip), %rax; addq $64, heap_next(%rip); ret")
    FUNCTION(relative, "mov heap_next(%rip), %rax; addq $64, heap_next(%rip); ret")
    FUNCTION(branching, "test %edi, %edi; jnz 1f; xor %eax, %eax; ret; 1: jmp bump")
    FUNCTION(marked, "endbr64; push %rbx; call bump; pop %rbx; ret")
    FUNCTION(calling, "push %rbx; call bump; pop %rbx; ret") PADDING
    FUNCTION(looping, "xor %eax, %eax; 1: inc %eax; cmp %edi, %eax; jb 1b; jmp bump") PADDING
    FUNCTION(tiny, "jmp bump")
    FUNCTION(cramped, "jmp bump")
    FUNCTION(rewinding, "xor %eax, %eax; 1: inc %eax; cmp %edi, %eax; jb 1b; jmp bump"));

void *relative(size_t), *branching(size_t), *marked(size_t), *calling(size_t), *looping(size_t), *tiny(size_t);
void *cramped(size_t), *rewinding(size_t);

int main(void) {
    lose(relative(11));    // @lost 11
    lose(branching(12));   // @lost 12
    CHECK(!branching(0));
    lose(marked(13));      // @lost 13
    lose(calling(14));     // @lost 14
    lose(looping(15));     // @lost 15
    lose(tiny(16));        // @lost 16
    CHECK(cramped(17) == heap + 6 * 64 && rewinding(18) == heap + 7 * 64);
    return 0;
}
