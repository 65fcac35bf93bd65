//! What a task gets from its caller, beside its request.

use std::num::NonZeroUsize;
use std::sync::Arc;

use bnn_io::{Frontend, Quiet};

/// The surroundings of a task. Start from `default()` and change fields.
#[derive(Clone)]
#[non_exhaustive]
pub struct Context {
    /// The seed of all random draws. One seed gives one result on any number of threads.
    pub seed: u64,
    /// The threads that the task starts for itself. `None` takes one for each core.
    pub threads: Option<NonZeroUsize>,
    /// No job that is estimated to need more bytes starts. Free memory is a limit in any case.
    pub memory_limit: Option<u64>,
    /// Shows notes and progress, and can cancel the task.
    pub frontend: Arc<dyn Frontend>,
    /// Whether the result is going to become JSON, so that the memory for that is counted before the work starts.
    pub for_json: bool,
}

impl Default for Context {
    fn default() -> Self {
        Self { seed: 0, threads: None, memory_limit: None, frontend: Arc::new(Quiet), for_json: false }
    }
}
