//! An event's probability at one width, however it was found.

use super::TailMethod;
use crate::check::Count;

/// An estimate with fewer effective draws is doubted. An empirical threshold, whose effect `cargo xtask audit` checks.
pub(super) const FEWEST_EFFECTIVE: f64 = 40.0;

/// ln P, with its error and its source.
#[derive(Clone, Debug)]
pub(super) struct Probability {
    pub log_probability: f64,
    /// Of the logarithm.
    pub std_error: f64,
    pub method: TailMethod,
    pub draws: usize,
    pub effective: f64,
    pub doubt: Option<String>,
}

impl Probability {
    pub fn impossible() -> Self {
        let method = TailMethod::Impossible;
        Self { log_probability: f64::NEG_INFINITY, std_error: 0.0, method, draws: 0, effective: 0.0, doubt: None }
    }

    pub fn counted(count: &Count) -> Self {
        Self {
            log_probability: count.share().ln(),
            std_error: count.std_error(),
            method: TailMethod::Simulation,
            draws: count.draws,
            effective: count.hits.len() as f64,
            doubt: None,
        }
    }

    pub fn is_reliable(&self) -> bool {
        self.effective >= FEWEST_EFFECTIVE && self.doubt.is_none()
    }
}
