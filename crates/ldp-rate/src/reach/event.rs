//! Events that no network makes happen.

use super::bounds::statistic_bounds;
use super::structure::{may_be_flat, may_lose_rank, may_vanish};
use super::{Verdict, near_miss, put_to_networks};
use crate::chain::Chain;
use crate::{BuiltinStatistic, Event, Rate, RateError, Side};

/// The rounding of a kernel's entries, as a share of their size.
const ROUNDING: f64 = 1e-13;

/// Whether a network with these `channels`, or more, can make the event happen.
pub(crate) fn event_verdict(chain: &Chain, channels: &[usize], event: &Event) -> Result<Verdict<()>, RateError> {
    let (last, earlier) = chain.layers.split_last().expect("a chain has a layer");
    let (low, high) = statistic_bounds(earlier, last, event);
    let (edge, word) = if event.side == Side::Above { (high, "above") } else { (low, "below") };
    if edge.is_infinite() {
        return Ok(Verdict::Open(()));
    }
    let limit = last.limit_kernel();
    let builtin = event.statistic.builtin();
    let rounding = ROUNDING
        * match builtin {
            // These are sums of squares, in which nothing cancels.
            Some(BuiltinStatistic::Trace | BuiltinStatistic::TopEigenvalue) => edge.abs(),
            _ => edge.abs() + event.statistic.gradient(limit.as_ref()).norm_l2() * limit.norm_l2(),
        };
    let beyond_edge = |value: f64| event.side.sign() * (value - edge);
    let value_of = |kernel: &faer::Mat<f64>| event.statistic.value(kernel.as_ref());

    let proof = if beyond_edge(event.threshold) > rounding {
        let reason = format!("the statistic is never {word} {edge}");
        put_to_networks(chain, channels, reason, |kernel| event.includes(value_of(kernel)))?
    } else {
        let is_attained = match builtin {
            Some(BuiltinStatistic::Trace) => may_be_flat(&last.readout.block) || may_vanish(earlier),
            Some(BuiltinStatistic::TopEigenvalue) if edge == 0.0 => may_vanish(&chain.layers),
            _ => chain.layers.iter().any(may_lose_rank),
        };
        let is_on_edge = beyond_edge(event.threshold) >= -Event::SLACK * event.threshold.abs();
        if is_attained || !is_on_edge {
            return Ok(Verdict::Open(()));
        }
        let margin = near_miss(rounding, value_of(&limit) - edge);
        let reason = format!("the statistic comes near {edge} but never reaches it");
        put_to_networks(chain, channels, reason, |kernel| beyond_edge(value_of(kernel)) >= -margin)?
    };
    Ok(Verdict::Settled(proof.unwrap_or_else(Rate::on_edge)))
}
