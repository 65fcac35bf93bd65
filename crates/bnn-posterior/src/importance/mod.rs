//! Importance sampling from the prior. Only the log weights are kept; the draws that matter are made again to predict.

mod estimates;
mod proposal;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use cnn_arch::support::log_sum_exp;
use cnn_arch::{Cancelled, Monitor};
use rayon::prelude::*;

use self::proposal::Proposal;
use crate::psis::{Smoothed, effective_size, smooth};
use crate::{FinitePosterior, PosteriorError, Problem, SamplerOptions};

const MOST_PARETO_K: f64 = 0.7;
/// Fewer draws say too little of the weights' tail to stop on.
const LEAST_DRAWS: usize = 1000;
/// The cap on work in multiply-adds, and the fewest and most draws that it may come to.
const CAP: (f64, f64, f64) = (3e11, 1e6, 1e7);
/// Under a time limit, the draws are capped only so that their weights fit in memory.
const MOST_TIMED_DRAWS: usize = 50_000_000;

/// The draws between calls to the monitor: some milliseconds' worth.
fn chunk_len(proposal: &Proposal) -> usize {
    ((3e7 / proposal.work()) as usize).clamp(1, 256)
}

/// Draws until there are `count` log weights. `expected` is for the monitor.
fn extend(
    proposal: &Proposal,
    log_weights: &mut Vec<f64>,
    (count, expected): (usize, usize),
    monitor: &dyn Monitor,
) -> Result<(), Cancelled> {
    if proposal.dimension == 0 {
        log_weights.resize(count, proposal.log_weight(&mut proposal.space(), 0));
        return monitor.progress("drawing", count as u64, count as u64);
    }
    let (first, len) = (log_weights.len(), chunk_len(proposal));
    let done = AtomicU64::new(first as u64);
    log_weights.resize(count, 0.0);
    log_weights[first..].par_chunks_mut(len).enumerate().try_for_each_init(
        || proposal.space(),
        |space, (index, chunk)| {
            monitor.progress("drawing", done.fetch_add(chunk.len() as u64, Ordering::Relaxed), expected as u64)?;
            (first + index * len..).zip(chunk).for_each(|(draw, slot)| *slot = proposal.log_weight(space, draw));
            Ok(())
        },
    )
}

/// Draws until the target or a limit is reached. Gives the log weights, their smoothing, and how many broke down.
fn weigh(
    problem: &Problem,
    proposal: &Proposal,
    options: &SamplerOptions,
    monitor: &dyn Monitor,
) -> Result<(Vec<f64>, Smoothed, usize), PosteriorError> {
    let own_cap = (CAP.0 / proposal.work()).clamp(CAP.1, CAP.2) as usize;
    let most = options.most_draws.unwrap_or(if options.time_limit.is_some() { MOST_TIMED_DRAWS } else { own_cap });
    let revisit_cost = 1.0 + 2.0 * problem.test_inputs.count() as f64 / problem.inputs.count() as f64;
    let (started, mut log_weights, mut broken) = (Instant::now(), Vec::new(), 0);
    let (mut count, mut expected) = (32, most.min(LEAST_DRAWS));
    loop {
        let first = log_weights.len();
        extend(proposal, &mut log_weights, (count, expected), monitor)?;
        for log_weight in log_weights[first..].iter_mut().filter(|w| w.is_nan() || **w == f64::INFINITY) {
            (*log_weight, broken) = (f64::NEG_INFINITY, broken + 1);
        }
        let smoothed = log_weights.iter().any(|log_weight| log_weight.is_finite()).then(|| smooth(&log_weights));
        let ess = smoothed.as_ref().map_or(0.0, |smoothed| smoothed.ess);
        // Aim a little past the target, so that the last rounds are not many and small.
        expected = ((1.05 * count as f64 * options.target_ess / ess) as usize).max(LEAST_DRAWS).min(most);
        // These sizes do not depend on the clock, so a time limit that is never near changes nothing.
        let mut next = expected.min(3 * count);
        if let Some(limit) = options.time_limit {
            let affordable = count as f64 * limit.as_secs_f64() / started.elapsed().as_secs_f64();
            let reserved =
                |draws: usize| revisit_cost * estimates::most_revisited(draws, ess * (draws / count + 1) as f64);
            while next > count && next as f64 + reserved(next) > affordable {
                next -= next.div_ceil(8);
            }
        }
        if next <= count || count >= LEAST_DRAWS && (ess >= options.target_ess || broken == count) {
            return Ok((log_weights, smoothed.ok_or(PosteriorError::Breakdown)?, broken));
        }
        count = next;
    }
}

/// Why a run has not converged.
fn shortfalls(smoothed: &Smoothed, broken: usize, target_ess: f64) -> Vec<String> {
    let (&Smoothed { ess, pareto_k, .. }, draws, mut found) = (smoothed, smoothed.log_weights.len(), Vec::new());
    if pareto_k > MOST_PARETO_K {
        found.push(format!(
            "the importance weights have collapsed (Pareto k is {pareto_k:.2}, above {MOST_PARETO_K}), so distrust the \
             estimates and their errors; use the smc method"
        ));
    }
    if ess < target_ess {
        found.push(format!(
            "stopped after {draws} draws at an effective sample size of {:.0}, short of {target_ess}; allow more draws \
             or time, or use the smc method",
            ess.floor()
        ));
    }
    if broken > 0 {
        found.push(format!(
            "the likelihood could not be computed on {broken} of {draws} draws, which were given no weight; rescale \
             the data, or raise the noise variance"
        ));
    }
    found
}

/// The posterior by weighting draws from the prior, with Pareto smoothing. Under Gaussian noise the last layer is
/// integrated out. It suits few examples: with more the weights collapse, and the result says to use
/// [`smc`](crate::smc()).
///
/// It runs until the effective sample size reaches the target. Unless draws or time are limited, its work is capped at
/// 10⁶ draws, or up to 10⁷ for a small problem. Memory grows by 16 bytes a draw. `pareto_k` is −∞ when the largest
/// weights are all equal, as they are under Gaussian noise with no hidden stage, where the result is exact.
///
/// # Errors
/// If a setting is out of range, no draw has a finite likelihood, or the monitor cancels.
pub fn importance(
    problem: Problem,
    options: SamplerOptions,
    monitor: &dyn Monitor,
) -> Result<FinitePosterior, PosteriorError> {
    options.check()?;
    let proposal = Proposal::new(problem, options.seed);
    let (raw, smoothed, broken) = weigh(&problem, &proposal, &options, monitor)?;
    let (draws, warnings) = (raw.len() as f64, shortfalls(&smoothed, broken, options.target_ess));
    let resample = || estimates::resample(&proposal, &smoothed, &options, monitor);
    Ok(FinitePosterior {
        // From the raw weights, whose mean is unbiased.
        log_evidence: log_sum_exp(&raw) - draws.ln(),
        log_evidence_std_error: ((draws / effective_size(&raw) - 1.0).max(0.0) / (draws - 1.0)).sqrt(),
        ess: smoothed.ess,
        pareto_k: Some(smoothed.pareto_k),
        draws: raw.len(),
        converged: warnings.is_empty(),
        warnings,
        samples: (options.keep_draws > 0).then(resample).transpose()?,
        ..estimates::predict(&proposal, &smoothed, options.seed, monitor)?
    })
}
