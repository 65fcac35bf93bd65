//! How fast finite networks close on the limit as they widen.

use bnn_io::Result;
use bnn_io::wording::Blame;
use bnn_numerics::stream;
use faer::MatRef;
use gp_kernel::{SimulationOptions, simulate};
use maud::html;
use rand::RngExt;
use serde::Serialize;

use crate::analyze::budget;
use crate::analyze::report::{Drawn, Plot, Scale, Section, figure, table};
use crate::analyze::require::require;
use crate::analyze::statistics::Estimate;
use crate::analyze::study::Study;
use crate::numbers::with_error;

/// Each is four times the last, so each step should halve the distance.
const WIDTHS: [usize; 5] = [4, 16, 64, 256, 1024];
const LEAST_CHANNELS_PER_WIDTH: usize = 16;

/// How far finite networks' kernels are from the limit.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FiniteWidth {
    /// The training inputs that the kernels are on.
    pub inputs: usize,
    /// From the narrowest.
    pub widths: Vec<AtWidth>,
}

/// The simulated networks of one width.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AtWidth {
    /// The channels of the first stage.
    pub width: usize,
    /// How many were drawn.
    pub draws: usize,
    /// The root mean square of ‖K − K∞‖ / ‖K∞‖, in the Frobenius norm.
    pub distance: Estimate,
}

impl FiniteWidth {
    pub(crate) fn of(study: &Study) -> Result<Self> {
        require!(!study.arch.hidden_stages().is_empty(), "with no hidden stage, the kernel is not random");
        let inputs = study.few_inputs(budget::SIMULATED_INPUTS);
        let limit = study.block(0..inputs.count(), 0..inputs.count());
        require!(limit.norm_l2() > 0.0, "the kernel is 0 on the inputs picked for it");
        let size = limit.nrows();
        let squared_distance = |kernel: &[f64]| {
            ((MatRef::from_row_major_slice(kernel, size, size) - &limit).norm_l2() / limit.norm_l2()).powi(2)
        };
        let mut widths = Vec::new();
        // A limit from features must be known far better than these networks know it.
        let widest = study.options.features.map_or(usize::MAX, |channels| channels.get() / LEAST_CHANNELS_PER_WIDTH);
        for width in WIDTHS.into_iter().filter(|&width| width <= widest) {
            let arch = study.arch.with_width(width).or_fail()?;
            let Some(draws) = study.budget.draws(&arch) else { break };
            // A seed for each width, so that their errors are independent.
            let mut options =
                SimulationOptions::new(draws, stream(study.session.seed, "analyze widths", width as u64).random());
            options.keep_kernels = true;
            let bytes = options.bytes_needed(&arch, inputs.count(), study.session.threads);
            study.session.host.require_memory(bytes as f64, &format!("width {width}"), "use fewer ⟦threads⟧")?;
            let kernels = simulate(&arch, &inputs, options, &study.progress(&format!("width {width}")))?.kernels;
            let squares: Vec<f64> = kernels.chunks_exact(size * size).map(squared_distance).collect();
            widths.push(AtWidth { width, draws, distance: Estimate::root_mean(&squares) });
        }
        require!(widths.len() >= 2, "simulating this network takes too long; `bnn simulate` does it at one width");
        Ok(Self { inputs: inputs.count(), widths })
    }

    fn ends(&self) -> [&AtWidth; 2] {
        [&self.widths[0], &self.widths[self.widths.len() - 1]]
    }
}

impl Section for FiniteWidth {
    const KEY: &str = "finite_width";
    const TITLE: &str = "Finite width";

    fn finding(&self) -> String {
        let in_percent = |distance: Estimate| with_error(100.0 * distance.value, 100.0 * distance.std_error);
        let [narrow, wide] = self.ends().map(|at| format!("{}% at width {}", in_percent(at.distance), at.width));
        format!("A finite network's kernel strays from the limit by {narrow}, and {wide}.")
    }

    fn render(&self) -> Drawn {
        let [_, widest] = self.ends();
        let law =
            |at: &AtWidth| (at.width as f64, widest.distance.value * (widest.width as f64 / at.width as f64).sqrt());
        let plot = Plot::new(("width n", Scale::Log), ("relative distance to the limit", Scale::Log))
            .dots("simulated", self.widths.iter().map(|at| at.distance.at(at.width as f64)))
            .guide("slope of 1/√n", self.ends().map(law));
        let rows = self.widths.iter().map(|at| [at.width.to_string(), at.draws.to_string(), at.distance.to_string()]);
        Ok(html! {
            p {
                "Networks of each width were drawn from the prior, and each one's kernel K on " (self.inputs)
                " training inputs was compared with the limit K∞. The distance is the root mean square of "
                "‖K − K∞‖ / ‖K∞‖, which should fall as 1/√n."
            }
            div.figures {
                (figure(plot.render()?, "Bars span two standard errors on each side."))
                (figure(table(["width", "networks", "distance"], rows), "The same figures, with one standard error."))
            }
        })
    }
}
