//! The time by which a run, or one phase of it, must end.

use std::time::{Duration, Instant};

/// `None` if there is no limit.
#[derive(Clone, Copy)]
pub(super) struct Deadline(Option<Instant>);

impl Deadline {
    pub fn after(started: Instant, limit: Option<Duration>) -> Self {
        Self(limit.and_then(|limit| started.checked_add(limit)))
    }

    /// For a phase that may take this share of the time that is left.
    pub fn share(self, share: f64) -> Self {
        let now = Instant::now();
        Self(self.0.map(|end| now + end.saturating_duration_since(now).mul_f64(share)))
    }

    pub fn seconds_left(self) -> f64 {
        self.0.map_or(f64::INFINITY, |end| end.saturating_duration_since(Instant::now()).as_secs_f64())
    }

    pub fn has_passed(self) -> bool {
        self.seconds_left() == 0.0
    }
}
