//! What [`rate`](crate::rate), [`tail`](crate::tail) and [`width`](crate::width) share.

mod problem;
mod statistic;
mod summary;

pub use problem::{DEFAULT_EFFORT, EFFORTS, Problem};
pub(crate) use problem::{Loaded, PathFiles};
pub use statistic::Statistic;
pub use summary::{CheckSummary, RateSummary, Trust};
