//! The latest findings of every process. The worker owns them.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use tapline_core::{Gap, GapKind, Pid};
use tapline_model::{Kind, LeakProcess, counted};
use tapline_process::{Error, Kill, Result};

use crate::Settings;
use crate::findings::Findings;
use crate::sites::{Built, SiteBuilder};
use crate::symbols::Symbolizer;

pub struct Ledger {
    settings: Arc<Settings>,
    symbolizer: Symbolizer,
    latest: BTreeMap<Pid, Findings>,
    /// Of processes that are gone, whose ids may be used again.
    gone: Vec<Findings>,
    failures: Vec<(Pid, Gap)>,
}

/// How a process stopped being observed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Departure {
    Released,
    /// The program that the user named, whose reachable blocks are part of the result.
    ProgramEnded,
    ChildEnded,
}

impl Ledger {
    pub fn new(settings: Arc<Settings>) -> Ledger {
        let (latest, gone, failures) = Default::default();
        Ledger { symbolizer: Symbolizer::new(settings.resolve_symbols), settings, latest, gone, failures }
    }

    /// The process has replaced its program.
    pub fn discard(&mut self, pid: Pid) {
        self.latest.remove(&pid);
    }

    /// Replaces the process's findings with those of `analyse`, unless that fails.
    pub fn enter(&mut self, process: LeakProcess, analyse: impl FnOnce() -> Result<Findings>) {
        let problem = match panic::catch_unwind(AssertUnwindSafe(analyse)) {
            Ok(Ok(findings)) => return self.replace(findings),
            Ok(Err(Error::Gone(_))) => return self.enter_killed(process, Kill::Signal),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "this is a bug in tapline; please report it with the message above".into(),
        };
        let problem = format!("it could not be scanned: {problem}");
        let gap = Gap::new(GapKind::UnobservedProcess, process.pid.named(&process.program), problem);
        self.failures.push((process.pid, gap));
    }

    pub fn replace(&mut self, mut findings: Findings) {
        let pid = findings.process.pid;
        let earlier = self.latest.get(&pid).map_or(0, |earlier| earlier.process.pause_ms);
        findings.process.pause_ms = earlier.max(findings.process.pause_ms);
        self.latest.insert(pid, findings);
    }

    /// The process was killed and not scanned. What a snapshot found in it stays.
    pub fn enter_killed(&mut self, process: LeakProcess, kill: Kill) {
        let findings = self.latest.entry(process.pid).or_insert_with(|| Findings::none(process.clone()));
        let known = &mut findings.process;
        (known.killed, known.allocations) = (true, known.allocations.max(process.allocations));
        let by = if kill == Kill::OutOfMemory { ", most likely by the out-of-memory killer," } else { "" };
        let seen = Some(process.allocations).filter(|&count| count > 0).map(|count| counted(count, "allocation"));
        let after = seen.map(|seen| format!(", after {seen}")).unwrap_or_default();
        let problem = format!("it was killed{by} before its memory could be scanned{after}");
        let gap = Gap::new(GapKind::UnobservedProcess, process.pid.named(&process.program), problem);
        findings.gaps.push(gap.with_remedy("end it more gently, or take snapshots with --interval"));
    }

    pub fn note_pause(&mut self, pid: Pid, pause: Duration) {
        if let Some(Findings { process, .. }) = self.latest.get_mut(&pid) {
            process.pause_ms = process.pause_ms.max(pause.as_micros().div_ceil(1000) as u64);
        }
    }

    pub fn close(&mut self, pid: Pid, departure: Departure) {
        let Some(mut findings) = self.latest.remove(&pid) else { return };
        findings.process.ended = departure != Departure::Released;
        if departure == Departure::ChildEnded && !self.settings.failing_kinds.contains(&Kind::Reachable) {
            SiteBuilder::new(&self.settings, &mut self.symbolizer).count_reachable(&mut findings);
        }
        self.gone.push(findings);
    }

    /// Resolves symbols.
    pub fn build(&mut self) -> Built {
        let mut builder = SiteBuilder::new(&self.settings, &mut self.symbolizer);
        self.gone.iter().chain(self.latest.values()).for_each(|findings| builder.add(findings));
        let mut built = builder.finish();
        built.gaps.extend(self.failures.iter().map(|(_, gap)| gap.clone()));
        Built { failures: self.failures.clone(), ..built }
    }
}
