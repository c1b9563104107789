//! What an allocator function does and where its arguments are, as `alloc:pool_alloc(pool, size)` says it.

use tapline_agent::layout::operation;
use tapline_model::Family;

const MAX_ARGUMENTS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Allocate,
    AllocateString,
    Reallocate,
    ReallocateOrFree,
    Resize,
    Free,
    Destroy,
    Map,
    Remap,
    Unmap,
    UnmapThrough,
    Break,
    Exit,
    FindFde,
    /// Never hooked: it only passes calls on, and lends them its name.
    Front,
}

const ROLES: [(&str, Role); 15] = [
    ("alloc", Role::Allocate),
    ("realloc", Role::Reallocate),
    ("free", Role::Free),
    ("destroy", Role::Destroy),
    ("string", Role::AllocateString),
    ("reallocf", Role::ReallocateOrFree),
    ("resize", Role::Resize),
    ("map", Role::Map),
    ("remap", Role::Remap),
    ("unmap", Role::Unmap),
    ("unmap-through", Role::UnmapThrough),
    ("break", Role::Break),
    ("exit", Role::Exit),
    ("find-fde", Role::FindFde),
    ("front", Role::Front),
];

impl Role {
    pub fn makes_blocks(self) -> bool {
        use Role::*;
        matches!(self, Allocate | AllocateString | Reallocate | ReallocateOrFree | Resize | Map | Remap | Break | Front)
    }

    pub fn ends_blocks(self) -> bool {
        use Role::*;
        matches!(self, Reallocate | ReallocateOrFree | Free | Destroy | Remap | Unmap | UnmapThrough | Break)
    }

    /// Whether the agent needs the function's result, and so stays on the stack while it runs.
    pub fn needs_result(self) -> bool {
        !matches!(self, Role::Free | Role::Destroy | Role::Exit | Role::FindFde)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    Size,
    Count,
    Pointer,
    /// Receives the block.
    Out,
    /// The heap or pool.
    Owner,
    /// An owner that is passed as a C++ object is.
    This,
    Process,
    Ignored,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub name: String,
    /// The name that reports show.
    pub label: String,
    /// `None` for a function that is no allocator.
    pub family: Option<Family>,
    pub role: Role,
    pub arguments: Vec<Argument>,
    /// Whether a C++ exception can leave it.
    pub throws: bool,
}

impl Signature {
    pub fn parse(text: &str, family: Option<Family>) -> Result<Signature, String> {
        let shape = || "write it as ROLE:NAME(ARGUMENTS), such as alloc:pool_alloc(pool, size)".to_owned();
        let (role, rest) = text.split_once(':').ok_or_else(shape)?;
        let (_, role) = ROLES.iter().find(|(word, _)| role.trim().eq_ignore_ascii_case(word)).ok_or_else(shape)?;
        let (name, rest) = rest.rsplit_once('(').ok_or_else(shape)?;
        let (arguments, notes) = rest.split_once(')').ok_or_else(shape)?;
        let (name, notes) = (name.trim(), notes.trim());
        let label = notes.strip_prefix("as ");
        if name.is_empty() || (label.is_none() && !["", "throws"].contains(&notes)) {
            return Err(shape());
        }
        let arguments = arguments.split_terminator(',').map(parse_argument).collect::<Result<Vec<_>, _>>()?;
        if arguments.len() > MAX_ARGUMENTS {
            return Err(format!("a function can have at most {MAX_ARGUMENTS} arguments"));
        }
        let label = label.unwrap_or(name).to_owned();
        Ok(Signature { name: name.to_owned(), label, family, role: *role, arguments, throws: notes == "throws" })
    }

    pub fn position(&self, argument: Argument) -> Option<usize> {
        self.arguments.iter().position(|other| *other == argument)
    }

    pub fn is_custom(&self) -> bool {
        self.family == Some(Family::Custom)
    }

    pub fn operation(&self) -> u8 {
        match self.role {
            Role::Allocate if self.position(Argument::Out).is_some() => operation::ALLOCATE_THROUGH,
            Role::Allocate | Role::Front => operation::ALLOCATE,
            Role::AllocateString => operation::ALLOCATE_STRING,
            Role::Reallocate => operation::REALLOCATE,
            Role::ReallocateOrFree => operation::REALLOCATE_OR_FREE,
            Role::Resize => operation::RESIZE,
            Role::Free => operation::FREE,
            Role::Destroy => operation::DESTROY,
            Role::Map => operation::MAP,
            Role::Remap => operation::REMAP,
            Role::Unmap => operation::UNMAP,
            Role::UnmapThrough => operation::UNMAP_THROUGH,
            Role::Break => operation::BREAK,
            Role::Exit => operation::EXIT,
            Role::FindFde => operation::FIND_FDE,
        }
    }
}

fn parse_argument(word: &str) -> Result<Argument, String> {
    Ok(match word.trim().to_ascii_lowercase().as_str() {
        "size" => Argument::Size,
        "count" => Argument::Count,
        "ptr" => Argument::Pointer,
        "out" => Argument::Out,
        "pool" | "heap" => Argument::Owner,
        "this" => Argument::This,
        "process" => Argument::Process,
        "_" => Argument::Ignored,
        other => {
            return Err(format!("`{other}` is no argument; use size, count, ptr, out, pool, this, or _ for the rest"));
        }
    })
}
