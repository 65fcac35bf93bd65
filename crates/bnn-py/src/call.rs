//! One call from Python. The task runs on a thread of its own, while the caller's thread waits without the GIL, and
//! wakes now and then to handle signals and show progress.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use bnn_tasks::{Context, Error, Result};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::Arguments;
use crate::notebook::{Notebook, Progress, as_keyword};

/// How often the waiting thread wakes.
const POLL: Duration = Duration::from_millis(50);
/// How long an interrupted call waits for its task. One that is deep in a factorisation ends later, by itself.
const PATIENCE: Duration = Duration::from_millis(500);

pub struct Call<'py> {
    pub arguments: Arguments<'py>,
    progress: Bound<'py, PyAny>,
}

impl<'py> Call<'py> {
    pub fn new(arguments: Bound<'py, PyDict>, progress: Bound<'py, PyAny>) -> Self {
        Self { arguments: Arguments(arguments), progress }
    }

    pub fn py(&self) -> Python<'py> {
        self.progress.py()
    }

    /// Takes `seed` and `threads`, refuses any argument that is left, and runs the `task`.
    pub fn run<T: Send + 'static>(&self, task: impl FnOnce(&Context) -> Result<T> + Send + 'static) -> PyResult<T> {
        let notebook = Arc::new(Notebook::default());
        let mut context = Context::default();
        context.frontend = notebook.clone();
        context.threads = self.arguments.optional("threads")?;
        self.arguments.update("seed", &mut context.seed)?;
        self.arguments.finish()?;

        let (sender, mut receiver) = mpsc::channel();
        // Nobody may be left to receive it.
        thread::Builder::new().spawn(move || drop(sender.send(catch_unwind(AssertUnwindSafe(|| task(&context))))))?;
        loop {
            match self.wait(&mut receiver) {
                Ok(Ok(result)) => return result.map_err(|error| exception(&error, &notebook.notes())),
                Err(RecvTimeoutError::Timeout) => {}
                Ok(Err(_)) | Err(RecvTimeoutError::Disconnected) => {
                    return Err(PyRuntimeError::new_err("a fault in bnn stopped this call; stderr says where"));
                }
            }
            if let Err(interruption) = self.py().check_signals().and_then(|()| self.show(&notebook)) {
                self.cancel(&notebook, &mut receiver);
                return Err(interruption);
            }
        }
    }

    fn wait<T: Send>(&self, receiver: &mut Receiver<T>) -> Result<T, RecvTimeoutError> {
        self.py().detach(move || receiver.recv_timeout(POLL))
    }

    fn show(&self, notebook: &Notebook) -> PyResult<()> {
        if let Some(text) = notebook.take_forewarning() {
            self.progress.call_method1("forewarn", (text,))?;
        }
        let Progress { step, task, done, total } = notebook.progress();
        self.progress.call1((step, task, done, total)).map(drop)
    }

    fn cancel<T: Send>(&self, notebook: &Notebook, receiver: &mut Receiver<T>) {
        notebook.cancel();
        let start = Instant::now();
        while matches!(self.wait(receiver), Err(RecvTimeoutError::Timeout)) {
            if start.elapsed() > PATIENCE && !notebook.has_temporary_files() {
                return;
            }
        }
    }
}

/// The `notes` on how the data were read may explain the `error`.
pub fn exception(error: &Error, notes: &[String]) -> PyErr {
    let notes: String = notes.iter().map(|note| format!("\nnote: {note}")).collect();
    let message = error.message().spell(as_keyword) + &notes;
    if error.is_bad_input() { PyValueError::new_err(message) } else { PyRuntimeError::new_err(message) }
}
