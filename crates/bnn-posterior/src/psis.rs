//! Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).

use bnn_numerics::{effective_size, log_sum_exp};

/// Log weights closer than this differ by rounding alone.
pub(crate) const TIE: f64 = 1e-10;

/// Fewer draws say too little of the weights' tail to stop on.
pub(crate) const LEAST_DRAWS: usize = 1000;

/// Smoothing may move this many times 1/√ESS of the posterior's mass, which shifts a probability by at most one standard
/// error.
const MOST_MOVED: f64 = 0.5;

/// Importance weights, with the shape of their tail.
pub(crate) struct Smoothed {
    /// Their exponentials sum to 1.
    pub log_weights: Vec<f64>,
    /// −∞ if the largest weights are all equal, and ∞ if too few stand out to fit a tail to.
    pub pareto_k: f64,
    pub ess: f64,
}

/// The shape and scale of a generalised Pareto law for ascending `excesses`, by Zhang and Stephens (2009), with the
/// shape drawn towards ½ as if by ten more observations.
fn fit_tail(excesses: &[f64]) -> (f64, f64) {
    let (count, largest) = (excesses.len() as f64, excesses[excesses.len() - 1]);
    let (points, quartile) = (30 + excesses.len().isqrt(), excesses[(excesses.len() + 2) / 4 - 1]);
    let shape_at = |rate: f64| excesses.iter().map(|excess| (-rate * excess).ln_1p()).sum::<f64>() / count;
    let point = |j: usize| 1.0 / largest + (1.0 - (points as f64 / (j as f64 + 0.5)).sqrt()) / (3.0 * quartile);
    let profile = |j: usize| {
        let shape = shape_at(point(j));
        count * ((-point(j) / shape).ln() - shape - 1.0)
    };
    let fits: Vec<f64> = (0..points).map(profile).collect();
    let total = log_sum_exp(&fits);
    let rate: f64 = (0..points).map(|j| point(j) * (fits[j] - total).exp()).sum();
    let shape = shape_at(rate);
    ((count * shape + 5.0) / (count + 10.0), -shape / rate)
}

/// The weights of [`smooth`], unless it reshapes the posterior: then the plain ones, with the same `pareto_k`.
///
/// It does so when the tail holds much of the mass and is not of Pareto's form, as when few draws meet a sharp
/// posterior, and when it flattens the only draws that have found a mode.
pub(crate) fn smooth_if_faithful(raw: &[f64]) -> Smoothed {
    let mut smoothed = smooth(raw);
    let total = log_sum_exp(raw);
    let changes = smoothed.log_weights.iter().zip(raw).map(|(new, raw)| (new.exp() - (raw - total).exp()).abs());
    if 0.5 * changes.sum::<f64>() > MOST_MOVED / smoothed.ess.sqrt() {
        smoothed.log_weights.iter_mut().zip(raw).for_each(|(log_weight, raw)| *log_weight = raw - total);
        smoothed.ess = effective_size(raw);
    }
    smoothed
}

/// Replaces the largest weights by the quantiles of a tail fitted to them. There must be two or more, one of them
/// finite, and none NaN or +∞.
fn smooth(raw: &[f64]) -> Smoothed {
    let count = raw.len() as f64;
    let tail_len = (0.2 * count).min(3.0 * count.sqrt()).ceil() as usize;
    let largest = raw.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let mut log_weights = raw.to_vec();
    let cutoff = *log_weights.select_nth_unstable_by(raw.len() - tail_len - 1, f64::total_cmp).1 - largest;
    let cutoff = cutoff.max(f64::MIN_POSITIVE.ln());
    log_weights.iter_mut().zip(raw).for_each(|(log_weight, raw)| *log_weight = raw - largest);
    let mut tail: Vec<usize> = (0..raw.len()).filter(|&draw| log_weights[draw] > cutoff + TIE).collect();
    tail.sort_by(|&a, &b| raw[a].total_cmp(&raw[b]));

    let mut pareto_k = if tail.is_empty() { f64::NEG_INFINITY } else { f64::INFINITY };
    if tail.len() > 4 {
        let floor = cutoff.exp();
        let (shape, scale) = fit_tail(&tail.iter().map(|&draw| log_weights[draw].exp() - floor).collect::<Vec<_>>());
        if shape.is_finite() && scale > 0.0 {
            pareto_k = shape;
            for (rank, &draw) in tail.iter().enumerate() {
                let depth = -(-(rank as f64 + 0.5) / tail.len() as f64).ln_1p();
                let excess = scale * if shape == 0.0 { depth } else { (shape * depth).exp_m1() / shape };
                log_weights[draw] = (floor + excess).ln().min(0.0);
            }
        }
    }
    let total = log_sum_exp(&log_weights);
    log_weights.iter_mut().for_each(|log_weight| *log_weight -= total);
    Smoothed { ess: effective_size(&log_weights), log_weights, pareto_k }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn smoothing_agrees_with_arviz() {
        let reference: serde_json::Value = serde_json::from_str(include_str!("../tests/data/psis.json")).unwrap();
        let cases = reference["cases"].as_array().unwrap();
        assert_eq!(cases.len(), 3);
        for case in cases {
            let smoothed = smooth(&serde_json::from_value::<Vec<f64>>(case["log_weights"].clone()).unwrap());
            assert!((smoothed.pareto_k - case["pareto_k"].as_f64().unwrap()).abs() < 1e-9, "{}", case["name"]);
            assert!((smoothed.ess / case["ess"].as_f64().unwrap() - 1.0).abs() < 1e-9, "{}", case["name"]);
        }
    }

    #[test]
    fn equal_weights_have_no_tail_and_a_lone_weight_has_the_worst() {
        let equal = smooth(&[-1e4; 100]);
        assert_eq!((equal.pareto_k, equal.ess), (f64::NEG_INFINITY, 100.0));
        for rest in [-1e4, f64::NEG_INFINITY] {
            let lone = smooth(&[[0.0].as_slice(), &[rest; 99]].concat());
            assert_eq!((lone.pareto_k, lone.ess), (f64::INFINITY, 1.0));
        }
    }
}
