//! How unlikely each layer makes a kernel of another size.

use bnn_io::Result;
use bnn_io::wording::Blame;
use ldp_rate::{CurvePoint, RateOptions, trace_curves};
use maud::html;
use serde::Serialize;

use crate::analyze::report::{Drawn, Plot, Scale, Section, figure};
use crate::analyze::statistics::Estimate;
use crate::analyze::study::Study;
use crate::numbers::short;

const RATIOS: [f64; 9] = [0.4, 0.55, 0.7, 0.85, 1.0, 1.2, 1.45, 1.7, 2.0];
const EFFORT: f64 = 0.5;

/// Each layer's rate for its kernel's trace, with the kernel before it held at its limit.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Rates {
    /// The training inputs that the kernels are on.
    pub inputs: usize,
    /// One curve for each hidden layer.
    pub layers: Vec<LayerRate>,
}

/// One layer's curve.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LayerRate {
    /// The kernel's number, from 2.
    pub kernel: usize,
    /// In order of their ratios.
    pub points: Vec<RatePoint>,
}

/// The rate of one trace.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RatePoint {
    /// The trace over its limit.
    pub ratio: f64,
    /// In nats for each unit of width.
    pub rate: Estimate,
}

impl Rates {
    pub(crate) fn of(study: &Study) -> Result<Self> {
        let inputs = study.few_inputs(study.budget.rate_inputs(&study.arch)?);
        let mut options = RateOptions::default();
        options.seed = study.session.seed;
        options.effort = EFFORT;
        let curves = trace_curves(&study.arch, &inputs, &RATIOS, options, &study.progress("rates")).or_fail()?;
        let point = |point: CurvePoint| RatePoint {
            ratio: point.ratio,
            rate: Estimate { value: point.rate, std_error: point.std_error },
        };
        let layer = |(kernel, curve): (usize, Vec<CurvePoint>)| LayerRate {
            kernel,
            points: curve.into_iter().map(point).collect(),
        };
        Ok(Self { inputs: inputs.count(), layers: (2..).zip(curves).map(layer).collect() })
    }
}

impl Section for Rates {
    const KEY: &str = "rates";
    const TITLE: &str = "Large deviations";

    fn finding(&self) -> String {
        let furthest = self.layers.iter().filter_map(|layer| Some((layer.kernel, layer.points.last()?)));
        let Some((kernel, point)) = furthest.min_by(|a, b| a.1.rate.value.total_cmp(&b.1.rate.value)) else {
            return "No kernel of this network is random.".into();
        };
        let (ratio, rate) = (short(point.ratio), short(point.rate.value));
        format!(
            "Large deviations are rare. Kernel {kernel} is the likeliest to have one: at width n, the chance that it is \
             {ratio} times its usual size falls as exp(−{rate} n)."
        )
    }

    fn render(&self) -> Drawn {
        let empty = Plot::new(("trace over its limit", Scale::Linear), ("rate I", Scale::Linear));
        let plot = self.layers.iter().fold(empty, |plot, layer| {
            plot.curve(&format!("kernel {}", layer.kernel), layer.points.iter().map(|p| p.rate.at(p.ratio)))
        });
        Ok(html! {
            p {
                "At width n, the chance that a layer moves its kernel's trace to a given value falls as exp(−n I). "
                "Each curve is for " (self.inputs) " of the training inputs, with the kernel before it held at its limit."
            }
            (figure(plot.render()?, "Bars span two standard errors on each side."))
        })
    }
}
