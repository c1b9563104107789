//! tapline's side of the agent: mapping it into a process, feeding it, and reading what it recorded.

mod blocks;
mod image;
mod modules;
mod stacks;

use std::mem::offset_of;
use std::ops::Range;

pub use blocks::{Block, Blocks};
use bytemuck::Pod;
pub use image::Image;
pub use modules::ModuleTable;
pub use stacks::{RecordedStack, StackId, StackReader};
use tapline_agent::layout::{
    BLOCKS_SEEN, COUNTERS, Chunk, Config, EXIT_NOTES, Entries, ExitNote, Hook, MAPPINGS_SEEN, MAX_HOOKS, PAGE, Run,
    State, Totals,
};
use tapline_core::Address;
use tapline_process::{Access, Process, RegionKind, Result};

/// Where a field of the agent's state is.
macro_rules! field {
    ($agent:expr, $($path:ident).+) => {
        $agent.state() + std::mem::offset_of!(tapline_agent::layout::State, $($path).+) as u64
    };
}
use field;

/// Bounds the walk along a list that the target may have scribbled on.
const MAX_CHUNKS: usize = 1 << 16;

/// The agent in one process: a page for the system's unwinder, then the code, then the state.
///
/// It stays for the life of the process, since a thread may be inside it at any time. The next attach finds it by its
/// code, which the writable pages on both sides keep in a region of its own.
#[derive(Clone)]
pub struct Agent {
    code: Range<Address>,
    table: Address,
    pub entries: Entries,
}

impl Agent {
    fn at(code: Address, image: &Image) -> Agent {
        Agent { code: code..code + image.size(), table: code + image.table, entries: image.entries() }
    }

    pub fn find(process: &dyn Process, image: &Image) -> Result<Option<Agent>> {
        let regions = process.regions()?.into_iter();
        let mut fitting = regions.filter(|region| {
            region.executable
                && region.kind == RegionKind::Anonymous
                && region.range.end - region.range.start == image.size()
        });
        let holds_image = |start| {
            read_array::<u8>(process, start, image.size() as usize).is_ok_and(|code| code == image.placed_at(start))
        };
        Ok(fitting.find(|region| holds_image(region.range.start)).map(|region| Agent::at(region.range.start, image)))
    }

    pub fn map(process: &mut dyn Process, image: &Image) -> Result<Agent> {
        let start = process.allocate(PAGE + image.size() + size_of::<State>() as u64, Access::ReadWrite, None)?;
        let agent = Agent::at(start + PAGE, image);
        process.write(agent.code.start, &image.placed_at(agent.code.start))?;
        let config = Config {
            code_start: agent.code.start.0,
            code_end: agent.code.end.0,
            pool_return: agent.entry(agent.entries.pool_return).0,
            ..Config::default()
        };
        process.write(field!(agent, config), bytemuck::bytes_of(&config))?;
        process.protect(agent.code.clone(), Access::ReadExecute)?;
        agent.describe_frames(process, start)?;
        Ok(agent)
    }

    /// Lets exceptions pass the wrappers on 64-bit Windows: one `RUNTIME_FUNCTION`, and its `UNWIND_INFO`.
    fn describe_frames(&self, process: &mut dyn Process, page: Address) -> Result<()> {
        // Version 1, no prologue, two codes, frame register rbp; then "rbp is the frame" and "rbp was pushed".
        const UNWIND_INFO: [u8; 8] = [1, 0, 2, 5, 0, 0x03, 0, 0x50];
        let offset = |entry| (self.entry(entry) - page) as u32;
        let function = [offset(self.entries.wrap), offset(self.entries.wraps_end), 12];
        process.write(page, &[bytemuck::bytes_of(&function), &UNWIND_INFO].concat())?;
        process.add_function_table(page, page..page + 12u64)
    }

    pub fn state(&self) -> Address {
        self.code.end
    }

    pub fn code(&self) -> &Range<Address> {
        &self.code
    }

    pub fn entry(&self, distance: u32) -> Address {
        self.table + u64::from(distance)
    }

    pub fn hook_address(&self, index: usize) -> Address {
        field!(self, hooks) + (index * size_of::<Hook>()) as u64
    }

    pub fn config(&self, process: &dyn Process) -> Result<Config> {
        read(process, field!(self, config))
    }

    pub fn read_hooks(&self, process: &dyn Process) -> Result<Vec<Hook>> {
        read_array(process, self.hook_address(0), MAX_HOOKS.min(self.config(process)?.hook_count as usize))
    }

    pub fn add_hooks(&self, process: &mut dyn Process, first: usize, hooks: &[Hook]) -> Result<()> {
        process.write(self.hook_address(first), bytemuck::cast_slice(hooks))?;
        write_word(process, field!(self, config.hook_count), (first + hooks.len()) as u64)
    }

    pub fn set_depth(&self, process: &mut dyn Process, depth: u32) -> Result<()> {
        write_word(process, field!(self, config.depth), depth.into())
    }

    pub fn set_system_allocator(&self, process: &mut dyn Process, function: Address) -> Result<()> {
        write_word(process, field!(self, config.system_allocator), function.0)
    }

    /// Blocks that exist now count as inherited from here on.
    pub fn start_generation(&self, process: &mut dyn Process) -> Result<()> {
        let next = self.config(process)?.generation.wrapping_add(1);
        write_word(process, field!(self, config.generation), next)?;
        process.write(field!(self, run.allocations), &[0; COUNTERS * 64])
    }

    pub fn totals(&self, process: &dyn Process) -> Result<Totals> {
        read(process, field!(self, run.totals))
    }

    pub fn exit_notes(&self, process: &dyn Process) -> Result<Vec<ExitNote>> {
        read_array(process, field!(self, run.exits), EXIT_NOTES)
    }

    /// How many blocks, and how many mappings, have been allocated.
    pub fn allocations(&self, process: &dyn Process) -> Result<(u64, u64)> {
        let lines: Vec<[u64; 8]> = read_array(process, field!(self, run.allocations), COUNTERS)?;
        let sum = |column: usize| lines.iter().fold(0u64, |sum, line| sum.saturating_add(line[column]));
        Ok((sum(BLOCKS_SEEN), sum(MAPPINGS_SEEN)))
    }

    /// Forgets every block and gives the memory for that back. Stacks stay, for the next attach.
    pub fn clear(&self, process: &mut dyn Process) -> Result<()> {
        const _: () = assert!(offset_of!(State, run) == 0);
        let leaves = chunks(process, field!(self, leaf_arena))?.into_iter().map(|chunk| chunk.start + PAGE..chunk.end);
        let run = self.state()..self.state() + size_of::<Run>() as u64;
        process.discard(&leaves.chain([run]).collect::<Vec<_>>())
    }

    /// All the memory that the agent keeps addresses in.
    pub fn memory(&self, process: &dyn Process) -> Result<Vec<Range<Address>>> {
        let mut ranges = chunks(process, field!(self, leaf_arena))?;
        ranges.extend(chunks(process, field!(self, stack_arena))?);
        ranges.push(self.code.start - PAGE..self.state() + size_of::<State>() as u64);
        Ok(ranges)
    }
}

fn chunks(process: &dyn Process, arena: Address) -> Result<Vec<Range<Address>>> {
    let (mut next, mut ranges) = (Address(read(process, arena)?), Vec::new());
    while next != Address(0) && ranges.len() < MAX_CHUNKS {
        let chunk: Chunk = read(process, next)?;
        // A header that the program has overwritten must not make tapline discard the program's own pages.
        let is_sound = chunk.size > PAGE && (chunk.size - PAGE).is_power_of_two() && chunk.size < 32 << 20;
        if !is_sound || next.align_down(PAGE) != next {
            break;
        }
        ranges.push(next..next + chunk.size);
        next = Address(chunk.next);
    }
    Ok(ranges)
}

pub fn read<T: Pod>(process: &dyn Process, address: Address) -> Result<T> {
    let mut value = T::zeroed();
    process.read(address, bytemuck::bytes_of_mut(&mut value))?;
    Ok(value)
}

pub fn read_array<T: Pod>(process: &dyn Process, address: Address, count: usize) -> Result<Vec<T>> {
    let mut values = bytemuck::zeroed_vec(count);
    if count > 0 {
        process.read(address, bytemuck::cast_slice_mut(&mut values))?;
    }
    Ok(values)
}

/// As [`read_array`], for a table that is mostly untouched, and should stay so.
fn read_sparse<T: Pod>(process: &dyn Process, address: Address, count: usize) -> Result<Vec<T>> {
    let mut values = bytemuck::zeroed_vec(count);
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
    for part in process.touched(address..address + bytes.len() as u64) {
        process.read(part.start, &mut bytes[(part.start - address) as usize..(part.end - address) as usize])?;
    }
    Ok(values)
}

fn write_word(process: &mut dyn Process, address: Address, value: u64) -> Result<()> {
    process.write(address, &value.to_le_bytes())
}
