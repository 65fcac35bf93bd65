//! Progress on stderr, with the time left: a bar on a terminal, and occasional plain lines in a log.

use std::io::{self, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use bnn_tasks::numbers::time_text;
use cnn_arch::{Cancelled, Monitor};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const TEMPLATE: &str = "{spinner} {prefix}{msg} {wide_bar} {percent:>3}% {elapsed}";
/// A log gets its first line after this long, so a short run leaves none.
const LOG_GAP: Duration = Duration::from_secs(30);
/// Later gaps are a tenth of the time so far, up to this.
const LONGEST_LOG_GAP: Duration = Duration::from_secs(600);
/// The pace of a task means little before this.
const SETTLING: Duration = Duration::from_secs(1);

/// One step's bar, which is wiped when this is dropped.
pub struct Progress {
    bar: ProgressBar,
    start: Instant,
    state: Mutex<State>,
}

/// Times count from the start of the step.
#[derive(Default)]
struct State {
    task: String,
    done: u64,
    total: u64,
    /// The time and the work done at the task's first report.
    first: (Duration, u64),
    /// When the log last got a line.
    logged: Duration,
}

impl State {
    fn record(&mut self, task: &str, done: u64, total: u64, now: Duration) {
        if self.task != task || self.total != total || self.done >= total {
            *self = Self { task: task.to_owned(), done, total, first: (now, done), logged: self.logged };
        }
        self.done = self.done.max(done);
    }

    /// The task, and its time left at the mean pace so far.
    fn message(&self, now: Duration) -> String {
        let (time, work) = (now.saturating_sub(self.first.0), self.done - self.first.1);
        if time < SETTLING || work == 0 {
            return format!(": {}", self.task);
        }
        let left = time.as_secs_f64() * self.total.saturating_sub(self.done) as f64 / work as f64;
        format!(": {}, about {} left", self.task, time_text(left))
    }

    /// A line for the log, if one is due.
    fn log_line(&mut self, now: Duration) -> Option<String> {
        (now >= self.logged + (self.logged / 10).clamp(LOG_GAP, LONGEST_LOG_GAP)).then(|| {
            self.logged = now;
            let percent = (100.0 * self.done as f64 / self.total.max(1) as f64).floor();
            format!("{} ({percent}% after {})", self.message(now), time_text(now.as_secs_f64()))
        })
    }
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
        Self { bar, start: Instant::now(), state: Mutex::default() }
    }
}

impl Monitor for Progress {
    fn progress(&self, task: &str, done: u64, total: u64) -> Result<(), Cancelled> {
        // A report that finds another under way is dropped: workers never wait for the terminal.
        let Ok(mut state) = self.state.try_lock() else { return Ok(()) };
        let now = self.start.elapsed();
        state.record(task, done, total, now);
        if !self.bar.is_hidden() {
            self.bar.set_message(state.message(now));
            self.bar.set_length(total);
            self.bar.set_position(state.done);
        } else if let Some(line) = state.log_line(now) {
            // A full or closed log must not cost the result.
            let _ = writeln!(io::stderr(), "{}{line}", self.bar.prefix());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_gets_few_lines_with_the_time_left_at_a_steady_pace() {
        let mut state = State::default();
        let report = |second| {
            let now = Duration::from_secs(second);
            state.record("kernel", second, 3600, now);
            state.log_line(now)
        };
        let lines: Vec<String> = (0..3600).filter_map(report).collect();
        assert_eq!(lines[1], ": kernel, about 59 min left (1% after 60 s)");
        assert!((20..40).contains(&lines.len()), "{lines:?}");
    }
}
