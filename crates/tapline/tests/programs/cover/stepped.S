// Sets the trap flag, so that a signal interrupts the thread wherever the jump leads.
#include "assembly.h"

    .text
BEGIN(stepped)
    // The padding's own bytes, run as an instruction, would write there.
    xor %eax, %eax
    test %edi, %edi
    pushf
    setne 1(STACK)
    popf
    jne 1f
    pause
    PADDING
LABEL(stepped_target)
1:  mov $42, %eax
    ret
END(stepped)
