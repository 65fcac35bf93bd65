//! Progress and cancellation, for work that many threads share.

use std::sync::atomic::{AtomicU64, Ordering};

use cnn_arch::{Cancelled, Monitor};

/// Counts finished work, and tells a monitor.
pub(crate) struct Counter<'a> {
    monitor: &'a dyn Monitor,
    task: &'static str,
    done: AtomicU64,
    total: u64,
}

impl<'a> Counter<'a> {
    pub fn new(monitor: &'a dyn Monitor, task: &'static str, total: u64) -> Self {
        Self { monitor, task, done: AtomicU64::new(0), total }
    }

    pub fn add(&self, count: usize) -> Result<(), Cancelled> {
        let done = self.done.fetch_add(count as u64, Ordering::Relaxed) + count as u64;
        self.monitor.progress(self.task, done.min(self.total), self.total)
    }

    /// Adds what part number `index` of so many equal `parts` is worth.
    pub fn add_share(&self, index: usize, parts: usize) -> Result<(), Cancelled> {
        let done_after = |count: usize| (u128::from(self.total) * count as u128 / parts as u128) as usize;
        self.add(done_after(index + 1) - done_after(index))
    }

    /// Gives the monitor a chance to cancel, with no work to report.
    pub fn poll(&self) -> Result<(), Cancelled> {
        self.add(0)
    }
}
