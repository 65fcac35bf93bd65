//! What the caller lends to a piece of work: someone to tell, a way to be stopped, and a limit on memory.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use cnn_arch::{Cancelled, Monitor, Silent};

use crate::error::{Result, refuse};
use crate::message::in_backticks;
use crate::text::Bytes;
use crate::{Message, memory};

/// The program that a person uses, such as a shell or a notebook. Any thread may call it.
pub trait Frontend: Send + Sync {
    /// Fails once the work is to stop. It is asked often, so it must be quick.
    fn check(&self) -> Result<(), Cancelled> {
        Ok(())
    }

    /// Hears of each choice that was made in reading a file, at once, since it may explain an error that follows.
    fn note(&self, _note: &str) {}

    /// Hears that a long job is starting. Unlike a note, this is of no use afterwards, so it should be shown at once.
    fn forewarn(&self, text: &str) {
        self.note(text);
    }

    /// A monitor for one long step. It is dropped when the step ends.
    fn step(&self, _name: &str) -> Box<dyn Monitor + '_> {
        Box::new(Silent)
    }

    /// How notes, warnings and reports write the name of an argument.
    fn spell(&self, argument: &str) -> String {
        in_backticks(argument)
    }

    /// A temporary file is about to exist, so the process should not be ended until [`Self::release_exit`].
    fn hold_exit(&self) {}

    /// Ends one hold. There may be several at a time.
    fn release_exit(&self) {}
}

/// A [`Frontend`] that shows nothing and never cancels.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quiet;

impl Frontend for Quiet {}

/// The surroundings of one piece of work. Its clones share their notes.
#[derive(Clone)]
pub struct Host(Arc<Shared>);

struct Shared {
    frontend: Arc<dyn Frontend>,
    memory_limit: Option<u64>,
    notes: Mutex<Vec<String>>,
    has_reserved_buffers: AtomicBool,
}

impl Default for Host {
    fn default() -> Self {
        Self::new(Arc::new(Quiet), None)
    }
}

impl Host {
    /// With a `memory_limit`, no job that is estimated to need more bytes starts, however much is free.
    pub fn new(frontend: Arc<dyn Frontend>, memory_limit: Option<u64>) -> Self {
        let (notes, has_reserved_buffers) = Default::default();
        Self(Arc::new(Shared { frontend, memory_limit, notes, has_reserved_buffers }))
    }

    /// Fails once the work is to stop.
    pub fn check(&self) -> Result<(), Cancelled> {
        self.0.frontend.check()
    }

    /// The text of a [`Message`], as the front end spells it.
    pub fn spell(&self, marked: impl Into<String>) -> String {
        Message::new(marked).spell(|argument| self.0.frontend.spell(argument))
    }

    /// Tells the user, once, and keeps the note.
    pub fn note(&self, marked: impl Into<String>) {
        let note = self.spell(marked);
        let mut notes = self.0.notes.lock().unwrap_or_else(PoisonError::into_inner);
        if !notes.contains(&note) {
            self.0.frontend.note(&note);
            notes.push(note);
        }
    }

    /// Tells the user that a long job is starting.
    pub fn forewarn(&self, marked: impl Into<String>) {
        self.0.frontend.forewarn(&self.spell(marked));
    }

    /// Every note so far.
    pub fn notes(&self) -> Vec<String> {
        self.0.notes.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// A monitor for one long step.
    pub fn step(&self, name: &str) -> Step<'_> {
        Step { host: self, monitor: self.0.frontend.step(name), deadline: None }
    }

    /// To be held while a temporary file exists, so that no signal leaves it behind.
    pub fn hold_exit(&self) -> Hold<'_> {
        self.0.frontend.hold_exit();
        Hold(self.0.frontend.as_ref())
    }

    /// The bytes that may still be taken: the least of the limit, free memory, and the room in cgroups and `ulimit`s.
    pub fn available_memory(&self) -> f64 {
        if memory::is_address_space_limited() && !self.0.has_reserved_buffers.swap(true, Ordering::Relaxed) {
            memory::reserve_thread_buffers();
        }
        memory::available().min(self.0.memory_limit.unwrap_or(u64::MAX)) as f64
    }

    /// Refuses `job` if it needs more than the available `bytes`. `fix` says how to make it smaller.
    ///
    /// Sizes are floats, so that the product of absurd dimensions cannot wrap round to a small one.
    pub fn require_memory(&self, bytes: f64, job: &str, fix: &str) -> Result<()> {
        let available = self.available_memory();
        if bytes > available {
            let needed = Bytes(bytes as u64);
            refuse!("{job} needs about {needed} of memory, and {} is available; {fix}", Bytes(available as u64));
        }
        Ok(())
    }
}

/// The progress of one long step, which stops when its [`Host`] says so.
pub struct Step<'a> {
    host: &'a Host,
    monitor: Box<dyn Monitor + 'a>,
    deadline: Option<Instant>,
}

impl Step<'_> {
    /// The same, but it also cancels the step at `deadline`.
    pub fn until(self, deadline: Option<Instant>) -> Self {
        Self { deadline, ..self }
    }
}

impl Monitor for Step<'_> {
    fn progress(&self, task: &str, done: u64, total: u64) -> Result<(), Cancelled> {
        self.host.check()?;
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Cancelled);
        }
        self.monitor.progress(task, done, total)
    }
}

/// While this lives, the front end keeps the process alive.
#[must_use]
pub struct Hold<'a>(&'a dyn Frontend);

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.release_exit();
    }
}
