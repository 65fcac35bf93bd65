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

    /// Gives the monitor a chance to cancel, with no work to report.
    pub fn poll(&self) -> Result<(), Cancelled> {
        self.add(0)
    }
}
