//! The unwind data that lets exceptions pass the agent's wrappers on 64-bit Windows.

use std::ops::Range;

use tapline_core::Address;
use tapline_process::{Process, Result};

/// Version 1, no prologue, two codes, frame register rbp; then "rbp is the frame" and "rbp was pushed".
const UNWIND_INFO: [u8; 8] = [1, 0, 2, 5, 0, 0x03, 0, 0x50];
const RUNTIME_FUNCTION_SIZE: u32 = 12;

/// Writes one `RUNTIME_FUNCTION` and its `UNWIND_INFO` into `page`, which lies below `wrappers`.
pub fn register(process: &mut dyn Process, page: Address, wrappers: Range<Address>) -> Result<()> {
    let function = [(wrappers.start - page) as u32, (wrappers.end - page) as u32, RUNTIME_FUNCTION_SIZE];
    process.write(page, &[bytemuck::bytes_of(&function), &UNWIND_INFO].concat())?;
    process.add_function_table(page, page..page + u64::from(RUNTIME_FUNCTION_SIZE))
}
