// Code that a breakpoint at every line would damage.
#if defined(_WIN32) && defined(__i386__)
#define NAME(name) _##name
#else
#define NAME(name) name
#endif
#ifdef __ELF__
#define BEGIN(name) .globl name; .type name, @function; name:
#define END(name) .size name, . - name
    .section .note.GNU-stack, "", @progbits
#else
#define BEGIN(name) .globl NAME(name); .def NAME(name); .scl 2; .type 32; .endef; NAME(name):
#define END(name)
#endif
#if defined(__i386__)
#define ARGUMENT 4(%esp)
#define STACK %esp
#elif defined(_WIN32)
#define ARGUMENT %ecx
#define STACK %rsp
#else
#define ARGUMENT %edi
#define STACK %rsp
#endif

    .text
BEGIN(choose)
    mov ARGUMENT, %eax // @hit
    cmp $2, %eax
    ja .Lother // @3/4
#ifdef __i386__
    jmp *.Ltable(, %eax, 4)
#define FROM 0
#else
    lea .Ltable(%rip), %rcx
    movslq (%rcx, %rax, 4), %rax
    add %rcx, %rax
    jmp *%rax
#define FROM .Ltable
#endif
.Lzero:
    mov $10, %eax // @hit
    ret
.Lone:
    mov $11, %eax // @missed
    ret // @missed
.Ltwo:
    mov $12, %eax // @hit
    ret
    // As with MSVC, the table lies in the code.
.Ltable:
    .long .Lzero - FROM, .Lone - FROM, .Ltwo - FROM
.Lother:
    mov $13, %eax // @hit
    ret
END(choose)

BEGIN(increment)
    mov ARGUMENT, %eax
    push $5
    test %eax, %eax
    jz 1f // @2/2
    lock // @hit
1:  incl (STACK) // @hit
    mov (STACK), %eax
    add $__SIZEOF_POINTER__, STACK
    ret // @hit
END(increment)

BEGIN(breakpoint)
    int3 // @hit
    ret // @hit
    mov $99, %eax // @absent
    ret // @absent
END(breakpoint)
