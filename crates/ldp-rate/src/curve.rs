//! Each layer's rate function for the trace of the kernel that it makes:
//!
//! α·I(t) = α·sup_θ (θ·t − ln E exp(θ·tr G)).

use bnn_numerics::linalg;
use cnn_arch::{Architecture, Inputs, Monitor};
use faer::Mat;

use crate::layer::{Layer, SampleBudget, reach_mean};
use crate::{RateError, RateOptions, Stop};

const SAMPLES: SampleBudget = SampleBudget { work: 1e9, fewest: 8_000, most: 100_000 };

/// One point of a rate function.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CurvePoint {
    /// The trace over its value at infinite width.
    pub ratio: f64,
    /// α·I, in nats per unit of width.
    pub rate: f64,
    /// The standard error of the rate. 0 for a closed form.
    pub std_error: f64,
}

/// For each hidden layer, with the kernel before it held at its limit: the rate of the next kernel's trace at these
/// multiples of its own limit, in rising order. Points that cannot be reached, or not resolved, are left out.
///
/// # Errors
/// If the inputs do not fit or are too many, the network has no hidden stage, or the monitor cancels.
pub fn trace_curves(
    arch: &Architecture,
    inputs: &Inputs,
    ratios: &[f64],
    options: RateOptions,
    monitor: &dyn Monitor,
) -> Result<Vec<Vec<CurvePoint>>, RateError> {
    let mut ratios = ratios.to_vec();
    ratios.sort_by(f64::total_cmp);
    let layers = Layer::chain(arch, inputs, None, options, monitor)?;
    let total = (layers.len() * ratios.len()) as u64;
    let mut done = 0;
    let mut curves = Vec::new();
    for (mut layer, alpha) in layers.into_iter().zip(arch.alphas()) {
        layer.samples = layer.samples_within(SAMPLES, options);
        let mut curve = Vec::new();
        for &ratio in &ratios {
            curve.extend(point_at(&mut layer, alpha, ratio));
            done += 1;
            monitor.progress("rate functions", done, total)?;
        }
        curves.push(curve);
    }
    Ok(curves)
}

/// `None` if the point cannot be reached, or not resolved.
fn point_at(layer: &mut Layer, alpha: f64, ratio: f64) -> Option<CurvePoint> {
    let rows = layer.readout.rows();
    let identity = Mat::identity(rows, rows);
    let bias_trace = rows as f64 * layer.readout.bias();
    let limit = linalg::trace(layer.limit_mean.as_ref()) + bias_trace;
    let mean = Some(ratio * limit - bias_trace).filter(|&mean| mean > 0.0)?;

    // The first solve only fits the proposal. The answer comes from samples that played no part in that.
    layer.reach_mean(identity.as_ref(), mean)?;
    layer.forget_samples();
    let law = layer.law_mut();
    let found = reach_mean(law, identity.as_ref(), mean)?;
    let is_resolved = found.stop == Stop::Converged && law.overshoot(&found.tilted) < 1.0;
    is_resolved.then(|| CurvePoint {
        ratio,
        rate: alpha * found.value.max(0.0),
        std_error: alpha * law.log_mgf_variance(&found.tilted).sqrt(),
    })
}
