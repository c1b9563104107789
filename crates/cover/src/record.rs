//! What has been seen of one binary, in all processes together.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tapline_core::{Pid, Rva};

use crate::flow::Code;
use crate::plan::{Fact, Jump, Plan};

/// How often a jump without a patch is trapped, for each of its edges, before the rest are given up.
const WATCHES_PER_EDGE: usize = 8;
/// The same for all its edges together.
const MAX_WATCHES: usize = 32;

/// A binary, its plan, and the record.
#[derive(Clone)]
pub struct Subject {
    pub code: Arc<dyn Code + Send>,
    pub plan: Arc<Plan>,
    pub record: Record,
}

impl Subject {
    pub fn new(code: Arc<dyn Code + Send>, plan: Plan) -> Subject {
        let states = plan.functions.iter().map(|function| vec![State::Unseen; function.implied.len()]).collect();
        let record = Record {
            states,
            was_armed: vec![false; plan.functions.len()],
            was_refused: vec![false; plan.functions.len()],
            trapped_in: vec![TrappedIn::None; plan.functions.len()],
            watches: FxHashMap::default(),
        };
        Subject { code, plan: plan.into(), record }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Unseen,
    /// It was not watched for all the time.
    Unknown,
    Seen,
}

/// Functions are known by their index in the plan.
#[derive(Clone)]
pub struct Record {
    states: Vec<Vec<State>>,
    /// Whether the function has been observed in some process.
    pub was_armed: Vec<bool>,
    /// Whether in some process its code was not that of the file.
    pub was_refused: Vec<bool>,
    trapped_in: Vec<TrappedIn>,
    watches: FxHashMap<Rva, usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TrappedIn {
    None,
    One(Pid),
    Several,
}

impl Record {
    pub fn state(&self, function: usize, fact: Fact) -> State {
        self.states[function][fact.index()]
    }

    pub fn is_seen(&self, function: usize, fact: Fact) -> bool {
        self.state(function, fact) == State::Seen
    }

    /// Notes a fact and all that it implies.
    pub fn see(&mut self, plan: &Plan, function: usize, fact: Fact) {
        let mut next = Some(fact);
        while let Some(fact) = next.filter(|&fact| !self.is_seen(function, fact)) {
            self.states[function][fact.index()] = State::Seen;
            next = plan.functions[function].implied[fact.index()];
        }
    }

    /// Notes that the function has trapped in a process.
    pub fn note_process(&mut self, function: usize, pid: Pid) {
        let is_shared = self.has_run_outside(function, pid);
        self.trapped_in[function] = if is_shared { TrappedIn::Several } else { TrappedIn::One(pid) };
    }

    pub fn has_run_outside(&self, function: usize, pid: Pid) -> bool {
        ![TrappedIn::None, TrappedIn::One(pid)].contains(&self.trapped_in[function])
    }

    pub fn has_seen_all(&self, function: usize, jump: &Jump) -> bool {
        jump.edges.iter().all(|edge| self.is_seen(function, edge.1))
    }

    /// Whether the jump is still worth a trap.
    pub fn is_watched(&self, function: usize, jump: &Jump) -> bool {
        jump.edges.iter().any(|edge| self.state(function, edge.1) == State::Unseen)
    }

    /// Counts a trap on the jump itself, and gives up if there have been too many.
    pub fn count_watch(&mut self, function: usize, jump: &Jump) {
        let count = self.watches.entry(jump.rva).or_default();
        *count += 1;
        if *count >= MAX_WATCHES.min(WATCHES_PER_EDGE * jump.edges.len()) {
            self.give_up(function, jump);
        }
    }

    pub fn give_up(&mut self, function: usize, jump: &Jump) {
        for (_, fact) in &jump.edges {
            let state = &mut self.states[function][fact.index()];
            *state = State::Unknown.max(*state);
        }
    }
}
