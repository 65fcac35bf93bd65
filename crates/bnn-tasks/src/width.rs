//! The least width that keeps a statistic of the last kernel near its limit.

use bnn_io::Result;
use ldp_rate::{TailMethod, Tolerance, width};
use serde::Serialize;

use crate::deviations::{Problem, RateSummary, Statistic, Trust};
use crate::session::Session;
use crate::{Context, Outcome, WarningKind, checks, json};

/// Asks how wide a network must be.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The network and its inputs.
    pub problem: Problem,
    /// What may stray.
    pub stat: Statistic,
    /// How far it may stray on either side.
    pub tolerance: Tolerance,
    /// The largest chance of straying further.
    pub probability: f64,
}

/// The least width at which the request holds, and goes on holding at every larger one.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Width {
    /// The channels of the first stage.
    pub width: u64,
    /// Its standard error.
    pub std_error: f64,
    /// The statistic at infinite width.
    pub limit: f64,
    /// How the probabilities were found.
    #[serde(serialize_with = "json::as_text")]
    pub method: TailMethod,
    /// The rate of straying above.
    pub above: RateSummary,
    /// The rate of straying below.
    pub below: RateSummary,
    /// How far to trust all these.
    #[serde(flatten)]
    pub trust: Trust,
}

impl Request {
    /// From all its parts.
    pub fn new(problem: Problem, stat: Statistic, tolerance: Tolerance, probability: f64) -> Self {
        Self { problem, stat, tolerance, probability }
    }

    /// Finds the width.
    pub fn run(&self, context: &Context) -> Result<Outcome<Width>> {
        checks::between_0_and_1("probability", Some(self.probability))?;
        Session::run(context, self.problem.paths(), |session| self.work(session))
    }

    fn work(&self, session: &Session) -> Result<Width> {
        let problem = self.problem.load(session)?;
        let statistic = self.stat.load(&problem)?;
        let argument = match self.tolerance {
            Tolerance::Relative(share) => format!("⟦tolerance⟧ {share} (or use ⟦absolute_tolerance⟧)"),
            Tolerance::Absolute(distance) => format!("⟦absolute_tolerance⟧ {distance}"),
            other => format!("⟦tolerance⟧ {other:?}"),
        };
        let step = session.host.step("width");
        let found =
            width(&problem.arch, &problem.inputs, &statistic, self.tolerance, self.probability, problem.options, &step)
                .map_err(|error| problem.explain(error, &argument))?;
        session.warn(WarningKind::Untrusted, found.doubts.clone());
        Ok(Width {
            width: found.width,
            std_error: found.std_error,
            limit: found.limit,
            method: found.method,
            above: RateSummary::of(&found.above),
            below: RateSummary::of(&found.below),
            trust: Trust::new(&found.doubts)
                .with("rate above", &found.above.checks)
                .with("rate below", &found.below.checks)
                .with("probability", &found.checks),
        })
    }
}
