//! Proofs that a kernel, an output or an event is out of reach. I(Q) = ∞ for a Q outside the closed convex
//! hull of the values of G. Only these proofs make a rate infinite; a solver giving up never does.
//!
//! Some proofs say that the edge of a range has probability 0. That holds for a wide network in exact arithmetic, but
//! a narrow layer makes singular kernels, and `tanh` rounds to 1. So every proof is also put to simulated networks of
//! the width that was given, and it is withdrawn if one of them comes near to what it rules out.

mod bounds;
mod event;
mod kernel;
mod span;
mod structure;
mod subspace;

use faer::Mat;

pub(crate) use self::event::event_verdict;
pub(crate) use self::kernel::{OpenTarget, output_verdict, target_verdict};
pub(crate) use self::span::Span;
pub(crate) use self::structure::{has_steps, may_be_flat};
use crate::chain::Chain;
use crate::layer::Layer;
use crate::matrix::eigenvalue_work;
use crate::{Check, CheckMethod, CheckOutcome, Rate, RateError};

/// How far a target may lie from what can be reached, as a share of its norm.
pub(crate) const TOLERANCE: f64 = 1e-9;
/// The networks that a proof is put to, if the work allows.
const MOST_WITNESSES: f64 = 2000.0;
const FEWEST_WITNESSES: f64 = 2.0;
/// Multiply-adds to spend on them.
const WITNESS_WORK: f64 = 1e9;
/// A layer with this many more channels than twice its kernel's rows is as good as infinitely wide for a proof.
const SPARE_CHANNELS: usize = 64;

/// What the structure of the network says of a question.
pub(crate) enum Verdict<T> {
    /// There is no proof, and the search goes on with this.
    Open(T),
    /// The answer, with no search.
    Settled(Rate),
}

/// Halfway, on a log scale, between the rounding at an edge and the limit's distance from that edge. A network that
/// comes this near once in a few hundred draws may sometimes be rounded onto the edge.
fn near_miss(rounding: f64, distance: f64) -> f64 {
    rounding + rounding.max(f64::MIN_POSITIVE).sqrt() * distance.abs().sqrt()
}

/// The infinite rate that `reason` proves, unless a simulated network with these `channels` contradicts the proof.
fn put_to_networks(
    chain: &Chain,
    channels: &[usize],
    reason: String,
    contradicts: impl Fn(&Mat<f64>) -> bool + Sync,
) -> Result<Option<Rate>, RateError> {
    let capped = |(&count, layer): (&usize, &Layer)| count.min(2 * layer.readout.rows() + SPARE_CHANNELS);
    let channels: Vec<usize> = channels.iter().zip(&chain.layers).map(capped).collect();
    let simulator = chain.simulator(&channels);
    let judging = eigenvalue_work(chain.last().readout.rows());
    let draws = (WITNESS_WORK / (simulator.work_per_draw() + judging)).clamp(FEWEST_WITNESSES, MOST_WITNESSES) as usize;
    if simulator.read(0..draws, contradicts)?.contains(&true) {
        return Ok(None);
    }
    let summary = format!("none of {draws} simulated networks comes near what the proof rules out");
    let mut rate = Rate::infinite(reason);
    rate.checks.push(Check::new(CheckMethod::Counting, CheckOutcome::Agreed, summary));
    Ok(Some(rate))
}

#[cfg(test)]
mod tests;
