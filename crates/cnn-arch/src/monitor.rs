//! Progress and cancellation for long computations.

/// Hears how far a computation has come, from any thread, and can stop it.
pub trait Monitor: Sync {
    /// `done` of `total` units of `task` are finished. Calls from different threads may arrive out of order.
    ///
    /// # Errors
    /// Return [`Cancelled`] to stop the computation.
    fn progress(&self, task: &str, done: u64, total: u64) -> Result<(), Cancelled>;
}

/// A [`Monitor`] that shows nothing and never cancels.
#[derive(Clone, Copy, Debug, Default)]
pub struct Silent;

impl Monitor for Silent {
    fn progress(&self, _task: &str, _done: u64, _total: u64) -> Result<(), Cancelled> {
        Ok(())
    }
}

/// A [`Monitor`] stopped the computation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cancelled")]
pub struct Cancelled;
