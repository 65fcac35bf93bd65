//! How likely a statistic of the last kernel is to pass a threshold.

use std::path::PathBuf;

use bnn_io::Result;
use ldp_rate::{Event, Side, TailMethod, tail};
use serde::Serialize;

use crate::deviations::{PathFiles, Problem, RateSummary, Statistic, Trust};
use crate::session::Session;
use crate::{Context, Outcome, WarningKind, checks, json};

/// Asks for the probability of an event, at the network's width.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The network and its inputs.
    pub problem: Problem,
    /// What may stray.
    pub stat: Statistic,
    /// Whether the event is that it is at least the threshold, or at most.
    pub side: Side,
    /// In the statistic's units.
    pub threshold: f64,
    /// Where to save the optimal path: `path.npy` becomes `path-2.npy`, `path-3.npy` and so on.
    pub out: Option<PathBuf>,
}

/// The probability of an event, and its rate.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tail {
    /// How fast the probability falls as the width grows.
    #[serde(flatten)]
    pub rate: RateSummary,
    /// The statistic at infinite width.
    pub limit: f64,
    /// The width that the probability is for.
    pub width: usize,
    /// log₁₀ of the probability.
    pub log10_probability: f64,
    /// Its standard error.
    pub log10_std_error: f64,
    /// How it was found.
    #[serde(serialize_with = "json::as_text")]
    pub probability_method: TailMethod,
    /// The networks that were drawn.
    pub draws: usize,
    /// The equally weighted draws that they are worth.
    pub effective_draws: f64,
    /// How far to trust the rate and the probability.
    #[serde(flatten)]
    pub trust: Trust,
}

impl Request {
    /// Saves nothing.
    pub fn new(problem: Problem, stat: Statistic, side: Side, threshold: f64) -> Self {
        Self { problem, stat, side, threshold, out: None }
    }

    /// Estimates the probability.
    pub fn run(&self, context: &Context) -> Result<Outcome<Tail>> {
        let argument = if self.side == Side::Above { "above" } else { "below" };
        checks::require(argument, Some(self.threshold), f64::is_finite, "a finite number")?;
        Session::run(context, self.problem.paths().source("stat", self.stat.matrix()), |session| self.work(session))
    }

    fn work(&self, session: &Session) -> Result<Tail> {
        let problem = self.problem.load(session)?;
        let statistic = self.stat.load(&problem)?;
        let files = PathFiles::check(self.out.as_deref(), &problem, session)?;
        let event = Event::new(&statistic, self.side, self.threshold);
        let found = tail(&problem.arch, &problem.inputs, event, problem.options, &session.host.step("tail"))
            .map_err(|error| problem.explain(error, &format!("⟦stat⟧ {}", self.stat)))?;
        session.warn(WarningKind::Untrusted, found.doubts.clone());
        files.save(&found.rate, session)?;
        Ok(Tail {
            rate: RateSummary::of(&found.rate),
            limit: found.limit,
            width: found.width,
            log10_probability: found.log10_probability,
            log10_std_error: found.log10_std_error,
            probability_method: found.method,
            draws: found.draws,
            effective_draws: found.effective_draws,
            trust: Trust::new(&found.doubts).with("rate", &found.rate.checks).with("probability", &found.checks),
        })
    }
}
