//! The terminal, as the front end of a task.

use std::io::{self, Write};

use bnn_tasks::Frontend;
use cnn_arch::{Cancelled, Monitor};

use crate::interrupt::{self, Signals};
use crate::progress::Progress;

/// Shows notes and progress on stderr, and cancels at a signal.
pub struct Shell(Signals);

impl Shell {
    /// Starts to catch signals.
    pub fn start() -> io::Result<Self> {
        Signals::listen().map(Self)
    }
}

/// `--divide-by` for `divide_by`, and `--channels-last` for `channels=last`.
pub fn as_flag(argument: &str) -> String {
    format!("--{}", argument.replace(['_', '='], "-"))
}

impl Frontend for Shell {
    fn check(&self) -> Result<(), Cancelled> {
        interrupt::check()
    }

    fn note(&self, note: &str) {
        // A closed stderr must not cost the result.
        let _ = writeln!(io::stderr(), "note: {note}");
    }

    fn step(&self, name: &str) -> Box<dyn Monitor + '_> {
        Box::new(Progress::new(name))
    }

    fn spell(&self, argument: &str) -> String {
        as_flag(argument)
    }

    fn hold_exit(&self) {
        self.0.hold_exit();
    }

    fn release_exit(&self) {
        self.0.release_exit();
    }
}
