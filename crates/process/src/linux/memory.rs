//! One address space. After an `exec` it is simply empty, so a late write cannot reach the new program.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::{io, mem, slice};

use tapline_core::{Address, Pid};

use super::maps::Maps;
use super::ptrace::Tid;
use super::{pagemap, procfs};
use crate::{Error, Result};

/// From this size on, the call that copies once is worth trying before the one that copies twice.
const BULK: usize = 32 << 10;

#[derive(Clone)]
pub struct Memory {
    pid: Pid,
    /// All stay open, because a process that drops privileges can no longer be opened.
    file: Arc<File>,
    maps: Arc<File>,
    pagemap: Option<Arc<File>>,
}

/// # Safety
/// Any bytes are a valid value, and there is no padding.
pub unsafe trait Plain: Copy {}
// SAFETY: an integer.
unsafe impl Plain for u8 {}
// SAFETY: an integer.
unsafe impl Plain for u32 {}
// SAFETY: an integer.
unsafe impl Plain for u64 {}
// SAFETY: integers, laid out without holes.
unsafe impl Plain for libc::Elf64_Ehdr {}
// SAFETY: integers, laid out without holes.
unsafe impl Plain for libc::Elf64_Phdr {}
// SAFETY: integers, laid out without holes.
unsafe impl Plain for libc::Elf64_Sym {}
// SAFETY: arrays add no padding.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

impl Memory {
    pub fn open(pid: Pid, tid: Tid) -> io::Result<Memory> {
        let file = File::options().read(true).write(true).open(procfs::path(tid, "mem"))?;
        let open = |name| File::open(procfs::path(tid, name)).map(Arc::new);
        Ok(Memory { pid, file: file.into(), maps: open("maps")?, pagemap: open("pagemap").ok() })
    }

    pub fn read(&self, address: Address, buffer: &mut [u8]) -> Result<()> {
        if buffer.len() >= BULK && self.read_bulk(address, buffer) {
            return Ok(());
        }
        self.file.read_exact_at(buffer, address.0).map_err(|error| self.failure(&error, address, buffer.len()))
    }

    fn read_bulk(&self, address: Address, buffer: &mut [u8]) -> bool {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let remote = libc::iovec { iov_base: address.0 as *mut _, iov_len: buffer.len() };
        // SAFETY: only `buffer` is written; the other address is the target's.
        unsafe { libc::process_vm_readv(Tid::from(self.pid).0, &local, 1, &remote, 1, 0) == buffer.len() as isize }
    }

    pub fn get<T: Plain>(&self, address: Address) -> Result<T> {
        Ok(self.get_many(address, 1)?[0])
    }

    pub fn get_many<T: Plain>(&self, address: Address, count: usize) -> Result<Vec<T>> {
        // SAFETY: any bytes are a valid `T`.
        let mut values = vec![unsafe { mem::zeroed::<T>() }; count];
        // SAFETY: likewise, and the slice covers exactly the vector's elements.
        self.read(address, unsafe { slice::from_raw_parts_mut(values.as_mut_ptr().cast(), count * size_of::<T>()) })?;
        Ok(values)
    }

    /// Ignores page protection, as a debugger's writes do.
    pub fn write(&self, address: Address, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, address.0).map_err(|error| self.failure(&error, address, bytes.len()))
    }

    /// `tid` is any living thread, for when the one that the map was opened through has ended.
    pub fn maps(&self, tid: Tid) -> Result<Maps> {
        let maps = Maps::read(&self.maps).or_else(|_| Maps::read(&File::open(procfs::path(tid, "maps"))?));
        maps.ok().filter(|maps| !maps.0.is_empty()).ok_or(Error::Gone(self.pid))
    }

    pub fn pages_in_use(&self, range: &Range<Address>) -> Option<Vec<Range<Address>>> {
        pagemap::in_use(self.pagemap.as_ref()?, range).ok()
    }

    fn failure(&self, error: &io::Error, address: Address, length: usize) -> Error {
        match error.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::WriteZero => Error::Gone(self.pid),
            _ => Error::Memory { pid: self.pid, address, length },
        }
    }
}

/// Every place where `pattern` starts in `bytes`.
pub fn find_all<'a>(bytes: &'a [u8], pattern: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    let find = move |from: usize| {
        let rest = bytes.get(from..)?;
        // SAFETY: both pointers come with their slice's length.
        let found = unsafe { libc::memmem(rest.as_ptr().cast(), rest.len(), pattern.as_ptr().cast(), pattern.len()) };
        (!found.is_null()).then(|| found.addr() - bytes.as_ptr().addr())
    };
    std::iter::successors(find(0), move |&last| find(last + 1))
}
