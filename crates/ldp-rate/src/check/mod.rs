//! Second ways to the same numbers. They draw finite networks plainly, and share nothing with the search.
//!
//! Two estimates agree if |difference| ≤ [`AGREEMENT`] × its standard error + what their approximations leave out.

mod counting;
mod decay;
mod directions;
mod evidence;
mod gaussian;

use std::fmt;

pub(crate) use self::counting::{Count, Counter, log_std_error};
pub(crate) use self::decay::{Observation, decay_check};
pub(crate) use self::evidence::Evidence;

/// A Gaussian error exceeds this many standard errors once in 16,000 comparisons.
pub(crate) const AGREEMENT: f64 = 4.0;

/// What a result was compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CheckMethod {
    /// Networks drawn from the prior, at widths where the event can be counted.
    Counting,
    /// The rate that the variance and the skewness of simulated networks give near the limit.
    GaussianRate,
}

impl fmt::Display for CheckMethod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Counting => "counted simulation",
            Self::GaussianRate => "Gaussian rate",
        })
    }
}

/// How a comparison came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CheckOutcome {
    /// The two ways gave the same, to within their errors.
    Agreed,
    /// The event is too rare to measure by counting, as the result says. That rules out only a much cheaper path.
    Consistent,
    /// The two ways differ.
    Disagreed,
    /// The second way could not be made precise enough to tell.
    Inconclusive,
}

impl fmt::Display for CheckOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Agreed => "agreed",
            Self::Consistent => "consistent",
            Self::Disagreed => "disagreed",
            Self::Inconclusive => "inconclusive",
        })
    }
}

/// One comparison of a result with something that does not share its search.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Check {
    /// What the result was compared with.
    pub method: CheckMethod,
    /// How that came out.
    pub outcome: CheckOutcome,
    /// The figures that were compared, in a sentence.
    pub summary: String,
}

impl Check {
    pub(crate) fn new(method: CheckMethod, outcome: CheckOutcome, summary: String) -> Self {
        Self { method, outcome, summary }
    }

    /// Whether the result stood the check. One that did not has a doubt that says so.
    pub fn passed(&self) -> bool {
        matches!(self.outcome, CheckOutcome::Agreed | CheckOutcome::Consistent)
    }

    pub(crate) fn doubt(&self) -> Option<String> {
        let Self { method, outcome, summary } = self;
        let verb = if *outcome == CheckOutcome::Inconclusive { "was inconclusive" } else { "disagreed" };
        (!self.passed())
            .then(|| format!("the check by {method} {verb}: {summary}; raise the effort, or try another seed"))
    }
}

impl CheckOutcome {
    pub(crate) fn of_agreement(agrees: bool) -> Self {
        if agrees { Self::Agreed } else { Self::Disagreed }
    }
}

/// The hidden layers' channels, for a sentence.
pub(crate) fn channels_text(channels: &[usize]) -> String {
    let counts: Vec<String> = channels.iter().map(usize::to_string).collect();
    let is_uniform = counts.iter().all(|count| *count == counts[0]);
    if is_uniform { format!("width {}", counts[0]) } else { format!("widths {}", counts.join("/")) }
}
