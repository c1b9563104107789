//! What a stopped thread is in the middle of: hooked calls, or instructions that are about to move.

use tapline_agent::layout::{Hook, PAGE, call};
use tapline_core::Address;
use tapline_process::{Process, ReadMemory, Result, ThreadState};

use crate::allocators::Signature;
use crate::hook::{Abi, Hooks, trampoline};

/// How much stack an allocator, and a signal handler on top of it, may be using.
const SEARCHED: u64 = 32 << 10;

pub struct OpenCall<'a> {
    pub hook: &'a Hook,
    pub signature: &'a Signature,
    /// The lowest word of the hook's frame.
    frame: Address,
    /// The stack of what the hook has called.
    pub inner_words: Vec<u64>,
}

impl OpenCall<'_> {
    /// One of the words of [`call`].
    pub fn word(&self, process: &dyn ReadMemory, index: u8) -> u64 {
        let address = self.frame + u64::from(index) * process.bitness().pointer_size();
        process.read_pointer(address).map_or(0, |word| word.0)
    }
}

/// A wrapper's frame holds its trampoline's address and, until it returns, its hook's.
pub fn open_calls<'a>(process: &dyn ReadMemory, thread: &ThreadState, hooks: &'a Hooks) -> Vec<OpenCall<'a>> {
    let width = process.bitness().pointer_size();
    let sp = thread.registers.sp().align_down(width);
    let words = top_of_stack(process, thread);
    let pairs = words.windows(2).enumerate().filter_map(|(index, pair)| {
        let installed = hooks.at(Address(pair[1])).filter(|found| trampoline(Address(found.hook.stub)).0 == pair[0])?;
        Some(OpenCall {
            hook: &installed.hook,
            signature: &installed.purpose.as_ref()?.signature,
            frame: sp + index as u64 * width - u64::from(call::RESUME) * width,
            inner_words: words[..index.saturating_sub(call::RESUME.into())].to_vec(),
        })
    });
    pairs.collect()
}

/// Has each thread that would go on at the first address of a pair go on at the second.
pub fn move_threads(process: &mut dyn Process, abi: Abi, moves: &[(Address, Address)]) -> Result<()> {
    let moved = |pc: u64| moves.iter().find(|(from, _)| from.0 == pc).map(|(_, to)| *to);
    for thread in if moves.is_empty() { Vec::new() } else { process.threads()? } {
        if let Some(to) = moved(thread.registers.pc.0) {
            process.set_pc(thread.id, to)?;
        }
        let words = top_of_stack(process, &thread);
        for index in abi.interrupted_pcs(&words) {
            if let Some(to) = moved(words[index]) {
                process.write(thread.registers.sp().align_down(8) + 8 * index as u64, &to.0.to_le_bytes())?;
            }
        }
    }
    Ok(())
}

fn top_of_stack(process: &dyn ReadMemory, thread: &ThreadState) -> Vec<u64> {
    let sp = thread.registers.sp().align_down(process.bitness().pointer_size());
    let end = thread.stack.as_ref().filter(|stack| stack.contains(&sp)).map(|stack| stack.end);
    let limit = end.unwrap_or(Address(u64::MAX)).min(sp + SEARCHED);
    // A stack of unknown extent is read by the page, up to the first that is missing.
    let step = if end.is_some() { SEARCHED } else { PAGE };
    let mut bytes = Vec::new();
    while sp + (bytes.len() as u64) < limit {
        let at = sp + bytes.len() as u64;
        let mut part = vec![0; ((at + step).align_down(PAGE).min(limit) - at) as usize];
        if process.read(at, &mut part).is_err() {
            break;
        }
        bytes.extend(part);
    }
    process.bitness().words(&bytes).collect()
}
