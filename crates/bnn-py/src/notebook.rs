//! Python as the front end of a task. The task's threads only leave word here: they never wait for the interpreter.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use bnn_tasks::Frontend;
use bnn_tasks::cnn_arch::{Cancelled, Monitor};

/// How far the current step has come.
#[derive(Clone, Default)]
pub struct Progress {
    pub step: String,
    pub task: String,
    pub done: u64,
    pub total: u64,
}

/// What a task and the thread that waits for it share.
#[derive(Default)]
pub struct Notebook {
    is_cancelled: AtomicBool,
    /// The temporary files that exist.
    holds: AtomicUsize,
    progress: Mutex<Progress>,
    notes: Mutex<Vec<String>>,
    /// Word of a long job that is still to be shown.
    forewarning: Mutex<Option<String>>,
}

impl Notebook {
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::SeqCst);
    }

    pub fn has_temporary_files(&self) -> bool {
        self.holds.load(Ordering::SeqCst) > 0
    }

    pub fn progress(&self) -> Progress {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn take_forewarning(&self) -> Option<String> {
        self.forewarning.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    pub fn notes(&self) -> Vec<String> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// `divide_by` in backticks, and `channels_last=True` for `channels=last`.
pub fn as_keyword(argument: &str) -> String {
    match argument.split_once('=') {
        Some((name, value)) => format!("`{name}_{value}=True`"),
        None => format!("`{argument}`"),
    }
}

impl Frontend for Notebook {
    fn check(&self) -> Result<(), Cancelled> {
        if self.is_cancelled.load(Ordering::Relaxed) { Err(Cancelled) } else { Ok(()) }
    }

    fn note(&self, note: &str) {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner).push(note.into());
    }

    fn forewarn(&self, text: &str) {
        *self.forewarning.lock().unwrap_or_else(PoisonError::into_inner) = Some(text.into());
    }

    fn step(&self, name: &str) -> Box<dyn Monitor + '_> {
        *self.progress.lock().unwrap_or_else(PoisonError::into_inner) =
            Progress { step: name.into(), ..Progress::default() };
        Box::new(Step { notebook: self, name: name.into() })
    }

    fn spell(&self, argument: &str) -> String {
        as_keyword(argument)
    }

    fn hold_exit(&self) {
        self.holds.fetch_add(1, Ordering::SeqCst);
    }

    fn release_exit(&self) {
        self.holds.fetch_sub(1, Ordering::SeqCst);
    }
}

struct Step<'a> {
    notebook: &'a Notebook,
    name: String,
}

impl Monitor for Step<'_> {
    fn progress(&self, task: &str, done: u64, total: u64) -> Result<(), Cancelled> {
        // A report that finds another under way is dropped.
        if let Ok(mut progress) = self.notebook.progress.try_lock() {
            progress.step.clone_from(&self.name);
            task.clone_into(&mut progress.task);
            (progress.done, progress.total) = (done, total);
        }
        Ok(())
    }
}
