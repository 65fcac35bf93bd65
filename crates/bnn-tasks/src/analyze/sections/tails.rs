//! How likely a finite network is to stray far, and the width that keeps it close.

use std::f64::consts::LN_10;

use bnn_io::Result;
use bnn_io::wording::Blame;
use bnn_numerics::{linalg, stream};
use cnn_arch::Inputs;
use faer::MatRef;
use gp_kernel::{SimulationOptions, simulate};
use ldp_rate::{BuiltinStatistic, Event, RateOptions, Side, Tail, TailMethod, Tolerance, tail_by_width, width};
use maud::html;
use rand::RngExt;
use serde::Serialize;

use crate::WarningKind;
use crate::analyze::report::{Concern, Drawn, Plot, Scale, Section, figure, table};
use crate::analyze::require::require;
use crate::analyze::statistics::Estimate;
use crate::analyze::study::Study;
use crate::deviations::RateSummary;
use crate::numbers::with_error;

const WIDTHS: [usize; 6] = [8, 16, 32, 64, 128, 256];
/// The event is that the trace exceeds its limit by this share.
const EXCESS: f64 = 0.75;
const TOLERANCE: f64 = 0.1;
const PROBABILITY: f64 = 1e-6;
const EFFORT: f64 = 0.05;
/// Below this many hits, the logarithm of a count has no useful error bar.
const FEWEST_HITS: usize = 10;

/// The chance that the last kernel's trace exceeds its limit by 75%, and the width that keeps it close.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tails {
    /// The training inputs that the kernel is on.
    pub inputs: usize,
    /// The last kernel's trace at infinite width.
    pub limit: f64,
    /// The trace that counts as straying.
    pub threshold: f64,
    /// The rate of reaching it.
    #[serde(flatten)]
    pub rate: RateSummary,
    /// The probability of reaching it at each width.
    pub widths: Vec<AtWidth>,
    /// The width that keeps the trace near its limit.
    pub width_needed: Needed,
    /// Reasons not to trust these figures.
    pub doubts: Vec<String>,
}

/// The probability at one width.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AtWidth {
    /// The channels of the first stage.
    pub width: usize,
    /// Its base-10 logarithm.
    pub log10_probability: Estimate,
    /// How it was found.
    #[serde(serialize_with = "crate::json::as_text")]
    pub method: TailMethod,
    /// log₁₀ of the share of plainly simulated networks in the event, where there were enough.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counted: Option<Estimate>,
}

/// The least width that keeps the trace near its limit.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Needed {
    /// How near, as a share of the limit.
    pub tolerance: f64,
    /// The largest chance of straying further.
    pub probability: f64,
    /// The channels of the first stage.
    pub width: u64,
    /// The standard error of that width.
    pub std_error: f64,
    /// How the probabilities were found.
    #[serde(serialize_with = "crate::json::as_text")]
    pub method: TailMethod,
}

impl Tails {
    pub(crate) fn of(study: &Study) -> Result<Self> {
        let Study { arch, session, .. } = study;
        require!(!arch.hidden_stages().is_empty(), "with no hidden stage, the kernel is not random");
        let inputs = study.few_inputs(study.budget.tail_inputs(arch)?);
        let limit: f64 = study.variances(0..inputs.count()).iter().sum();
        require!(limit > 0.0, "the kernel is 0 on the inputs picked for it");
        let mut options = RateOptions::default();
        options.seed = session.seed;
        options.effort = EFFORT;
        let (trace, threshold) = (&BuiltinStatistic::Trace, (1.0 + EXCESS) * limit);
        let event = Event::new(trace, Side::Above, threshold);
        let tails = tail_by_width(arch, &inputs, event, &WIDTHS, options, &study.progress("tails")).or_fail()?;
        let tolerance = Tolerance::Relative(TOLERANCE);
        let needed =
            width(arch, &inputs, trace, tolerance, PROBABILITY, options, &study.progress("width")).or_fail()?;

        let mut doubts: Vec<String> = tails.iter().flat_map(|tail| tail.doubts.clone()).chain(needed.doubts).collect();
        doubts.sort();
        doubts.dedup();
        let at_width = |tail: &Tail| {
            Ok(AtWidth {
                width: tail.width,
                log10_probability: Estimate { value: tail.log10_probability, std_error: tail.log10_std_error },
                method: tail.method,
                counted: count(study, &inputs, tail.width, threshold)?,
            })
        };
        Ok(Self {
            inputs: inputs.count(),
            limit,
            threshold,
            rate: RateSummary::of(&tails[0].rate),
            widths: tails.iter().map(at_width).collect::<Result<_>>()?,
            width_needed: Needed {
                tolerance: TOLERANCE,
                probability: PROBABILITY,
                width: needed.width,
                std_error: needed.std_error,
                method: needed.method,
            },
            doubts,
        })
    }
}

/// log₁₀ of the share of simulated networks whose last kernel's trace reaches `threshold`, if enough of them do.
fn count(study: &Study, inputs: &Inputs, width: usize, threshold: f64) -> Result<Option<Estimate>> {
    let arch = study.arch.with_width(width).or_fail()?;
    let (draws, size) = (study.budget.counted_draws(&arch, inputs.count()), arch.output().sites() * inputs.count());
    if draws < FEWEST_HITS {
        return Ok(None);
    }
    let mut options = SimulationOptions::new(draws, stream(study.session.seed, "analyze tails", width as u64).random());
    options.keep_kernels = true;
    let kernels = simulate(&arch, inputs, options, &study.progress(&format!("width {width}")))?.kernels;
    let reaches = |kernel: &&[f64]| linalg::trace(MatRef::from_row_major_slice(kernel, size, size)) >= threshold;
    let hits = kernels.chunks_exact(size * size).filter(reaches).count();
    let share = hits as f64 / draws as f64;
    let std_error = ((1.0 - share) / hits as f64).sqrt() / LN_10;
    Ok((hits >= FEWEST_HITS).then_some(Estimate { value: share.log10(), std_error }))
}

fn describe(rate: &RateSummary) -> String {
    if let Some(reason) = &rate.unreachable {
        return format!("That cannot happen: {reason}.");
    }
    let dearest = rate.dearest_layer.map(|layer| format!(", and hidden layer {layer} contributes most to it"));
    format!("Its rate is {}{}.", with_error(rate.rate, rate.std_error), dearest.unwrap_or_default())
}

impl Section for Tails {
    const KEY: &str = "tails";
    const TITLE: &str = "Tails and width";

    fn finding(&self) -> String {
        let Needed { width, std_error, .. } = self.width_needed;
        let caveat = if self.doubts.is_empty() { "" } else { " These figures are in doubt: see the warnings." };
        format!(
            "A width of {width} ± {std_error:.0} keeps the size of the network's outputs (their total prior variance) \
             within {:.0}% of its limit, except with probability {PROBABILITY:e}.{caveat}",
            100.0 * TOLERANCE
        )
    }

    fn render(&self) -> Drawn {
        let possible = || self.widths.iter().filter(|at| at.log10_probability.value.is_finite());
        let plot = Plot::new(("width n", Scale::Log), ("log₁₀ probability", Scale::Linear))
            .curve("importance sampling", possible().map(|at| at.log10_probability.at(at.width as f64)))
            .dots("plain simulation", self.widths.iter().filter_map(|at| Some(at.counted?.at(at.width as f64))));
        let row = |at: &AtWidth| {
            let counted = at.counted.map_or("too few".into(), |counted| counted.to_string());
            [at.width.to_string(), at.log10_probability.to_string(), counted]
        };
        let figures = table(["width", "log₁₀ P", "counted"], self.widths.iter().map(row));
        Ok(html! {
            p {
                "Below is the chance that, on " (self.inputs) " of the training inputs, the trace of a finite network's "
                "last kernel exceeds its limit by " (100.0 * EXCESS) "% or more. " (describe(&self.rate))
            }
            @if possible().next().is_some() {
                div.figures {
                    (figure(plot.render()?, "Bars span two standard errors on each side."))
                    (figure(figures, "The same figures, with one standard error."))
                }
            }
        })
    }

    fn warnings(&self) -> Vec<Concern> {
        let warning = |doubt| Concern {
            kind: WarningKind::Untrusted,
            text: format!("{}: {doubt} (`bnn tail` and `bnn width` take ⟦effort⟧)", Self::TITLE),
        };
        self.doubts.iter().map(warning).collect()
    }
}
