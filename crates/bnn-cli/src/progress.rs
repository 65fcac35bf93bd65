//! Progress bars on stderr, drawn only when it is a terminal.

use std::sync::Mutex;
use std::time::Duration;

use cnn_arch::{Cancelled, Monitor};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const TEMPLATE: &str = "{spinner} {prefix}{msg} {wide_bar} {percent:>3}% {elapsed}";

/// One step's bar, which is wiped when this is dropped.
pub struct Progress {
    bar: ProgressBar,
    /// The task and the total that the bar now shows.
    showing: Mutex<(String, u64)>,
}

impl Progress {
    /// A bar labelled `step`.
    pub fn new(step: &str) -> Self {
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is well formed");
        let bar =
            ProgressBar::new(1).with_style(style).with_prefix(step.to_owned()).with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(150));
        }
        Self { bar, showing: Mutex::default() }
    }
}

impl Monitor for Progress {
    fn progress(&self, task: &str, done: u64, total: u64) -> Result<(), Cancelled> {
        crate::interrupt::check()?;
        // A report that finds another under way is dropped: workers never wait for the terminal.
        let Ok(mut showing) = self.showing.try_lock() else { return Ok(()) };
        if showing.0 != task || showing.1 != total || self.bar.position() >= total {
            *showing = (task.to_owned(), total);
            self.bar.set_message(format!(": {task}"));
            self.bar.set_length(total);
            self.bar.set_position(done);
        } else if done > self.bar.position() {
            self.bar.set_position(done);
        }
        Ok(())
    }
}
