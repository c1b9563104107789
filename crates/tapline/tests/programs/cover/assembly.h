// What assembly needs to suit both systems and both word sizes.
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
#define PADDING .p2align 3; .byte 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0
#define LABEL(name) .globl NAME(name); NAME(name):
