// Jumps whose ways lead to shared places, with padding as an optimizer leaves it.
#include "assembly.h"

    .text
// Neither neighbour of the jump can be moved.
BEGIN(cramped)
    mov ARGUMENT, %eax
    test %eax, %eax
    pause
    jne 1f // @2/2
    pause
    mov $7, %eax
    PADDING
1:  ret
END(cramped)

BEGIN(never_taken)
    xor %eax, %eax
    pause
    jne 1f // @1/2
    pause
    PADDING
1:  ret
END(never_taken)

// The labelled jump shares both of its targets with others.
BEGIN(short_ways)
    mov ARGUMENT, %edx
    mov %edx, %eax
    test $2, %edx
    jne 1f // @2/2
LABEL(short_ways_test)
    cmp $1, %edx
    je 2f // @2/2
1:  add $10, %eax
    PADDING
2:  ret
END(short_ways)

BEGIN(near_ways)
    mov ARGUMENT, %edx
    mov %edx, %eax
    test $2, %edx
    jne 1f // @2/2
LABEL(near_ways_test)
    cmp $1, %edx
    je 2f // @2/2
1:  add $10, %eax
    .fill 200, 1, 0x90
    PADDING
2:  ret
END(near_ways)
