# Lines, but no description of the functions.
    .text
    .globl main
main:
    call helper # @main
    ret
table:
    .quad 1, 2
helper:
    xor %eax, %eax # @helper
    ret
    .section .note.GNU-stack, "", @progbits
