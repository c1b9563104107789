//! From the system's messages about a process to the tracer's events.

use std::fs::File;
use std::rc::Rc;

use tapline_core::{Address, Bitness, Gap, GapKind, ThreadId};

use super::exceptions::Exceptions;
use super::image::Image;
use super::port::{Message, News, Port, Verdict};
use super::remote::Remote;
use super::target::{Held, Target};
use super::thread::Thread;
use super::wine;
use crate::{Error, Event, Origin, Result};

impl Target {
    pub fn new(port: Rc<Port>, remote: Remote, origin: Origin, continue_after_cpp_exception: bool) -> Target {
        Target {
            port,
            info: remote.info(),
            remote,
            origin,
            threads: Default::default(),
            held: None,
            due: Default::default(),
            gaps: Vec::new(),
            last_near: None,
            unannounced: Some(Vec::new()),
            bases: Default::default(),
            system: Default::default(),
            wine: None,
            exceptions: Exceptions::new(origin != Origin::Attached, continue_after_cpp_exception),
            errand: None,
            ending: Default::default(),
        }
    }

    /// Holds the message, and so the process, until `resume`.
    pub fn accept(&mut self, Message { thread, news, .. }: Message) -> Result<()> {
        let verdict = if matches!(news, News::Exception(_) | News::Text) { Verdict::Pass } else { Verdict::Continue };
        self.held = Some(Held { thread, verdict, trap: None, is_settled: false });
        match self.digest(thread, news) {
            // Its last message is on the way.
            Err(Error::Gone(_)) => Ok(()),
            result => result,
        }
    }

    fn digest(&mut self, id: ThreadId, news: News) -> Result<()> {
        match news {
            News::Process { thread, base, file, .. } => {
                self.threads.insert(id, Thread::new(id, thread, self.remote.bitness));
                self.load(base, file, true)?;
            }
            News::Thread { thread, start } => {
                self.threads.insert(id, Thread::new(id, thread, self.remote.bitness));
                self.ending.note_new_thread();
                if self.system.ntdlls().any(|ntdll| ntdll.find("DbgUiRemoteBreakin") == Some(start)) {
                    self.exceptions.break_in_threads.insert(id);
                    // On attach, this thread follows the made-up messages about what was there before.
                    self.announce()?;
                }
            }
            News::Load { base, file } => self.load(base, file, false)?,
            News::Unload { base } if self.bases.remove(&base) => match &mut self.unannounced {
                Some(modules) => modules.retain(|module| module.base != base),
                None => self.due.push_back(Event::Unloaded { pid: self.pid(), base }),
            },
            News::Exception(exception) => self.handle_exception(id, exception)?,
            News::ThreadExit => {
                self.errand.take_if(|errand| errand.thread == id);
                self.note_thread_exit(id);
                self.exceptions.forget_thread(id);
                self.threads.remove(&id);
            }
            News::ProcessExit { code } => self.note_exit(id, code),
            News::Unload { .. } | News::Text => {}
        }
        Ok(())
    }

    fn load(&mut self, base: Address, file: Option<File>, is_program: bool) -> Result<()> {
        let image = match Image::read(&self.remote, base, file, is_program) {
            Err(Error::Memory { .. }) => {
                let subject = format!("the module at {base} in process {}", self.pid());
                self.gaps.push(Gap::new(GapKind::UnreadableModule, subject, "its headers cannot be read"));
                return Ok(());
            }
            image => image?,
        };
        if !image.belongs_to(&self.remote) {
            if image.is_named("ntdll.dll") && self.system.host_ntdll.is_none() {
                self.system.host_ntdll = Some(image.exports(&self.remote)?);
            }
            return Ok(());
        }
        if !self.bases.insert(base) {
            return Ok(());
        }
        match &mut self.unannounced {
            Some(modules) => modules.push(image.module.clone()),
            None => {
                image.header.relocate(&self.remote)?;
                self.due.push_back(Event::Loaded { pid: self.pid(), modules: vec![image.module.clone()] });
            }
        }

        // A program may map further copies of these, which it does not run.
        if image.is_named("ntdll.dll") && self.system.ntdll.is_none() {
            self.system.ntdll = Some(image.exports(&self.remote)?);
            if self.origin != Origin::Attached {
                self.announce()?;
            }
        } else if image.is_named("kernelbase.dll") && self.system.kernelbase.is_none() {
            let kernelbase = self.system.kernelbase.insert(image.exports(&self.remote)?);
            match &mut self.wine {
                Some(patches) => patches.hide_debugger(&self.remote, kernelbase)?,
                // The heap has been made by now. The loader stops at its breakpoint only for a debugger that it sees.
                None if self.exceptions.awaits_loader && self.remote.bitness == Bitness::Bits64 => {
                    self.remote.show_debugger(true)?;
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Reports `Started`, and hides the debugger so that the program and its heap behave as they do alone.
    pub fn announce(&mut self) -> Result<()> {
        let Some(modules) = self.unannounced.take() else { return Ok(()) };
        let pid = self.pid();
        self.due.extend([Event::Started { pid, origin: self.origin }, Event::Loaded { pid, modules }]);
        Thread::await_stop(&Thread::all(&self.remote));
        self.info = self.remote.info();

        let Some(ntdll) = self.system.ntdll.as_ref().filter(|ntdll| wine::Patches::is_needed(ntdll)) else {
            return self.remote.show_debugger(false);
        };
        let patches = self.wine.insert(wine::Patches::default());
        patches.trap_exits(&self.remote, ntdll)?;
        self.system.kernelbase.iter().try_for_each(|kernelbase| patches.hide_debugger(&self.remote, kernelbase))
    }
}
