//! The report's sections. Each computes its result from the [`Study`](super::Study) alone, and renders it.

mod certificate;
mod classification;
mod finite_posterior;
mod finite_width;
mod kernel;
mod overview;
mod rates;
mod regression;
mod tails;

pub use certificate::Certificate;
pub use classification::Classification;
pub use finite_posterior::FinitePosterior;
pub use finite_width::FiniteWidth;
pub use kernel::Kernel;
pub use overview::Overview;
pub use rates::Rates;
pub use regression::Regression;
pub use tails::Tails;
