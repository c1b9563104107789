//! What compiled code expects of a runtime.

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: the instruction only traps. Every index in the agent is masked or checked, so this is never reached.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}

// The accesses are volatile so that the compiler does not turn each loop into a call of the function itself.

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    // SAFETY: the caller passes `length` bytes at each.
    (0..length).for_each(|index| unsafe { to.add(index).write_volatile(from.add(index).read()) });
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, byte: i32, length: usize) -> *mut u8 {
    // SAFETY: the caller passes `length` bytes.
    (0..length).for_each(|index| unsafe { to.add(index).write_volatile(byte as u8) });
    to
}
