//! What the network computes at infinite width: its kernel.

use bnn_io::Result;
use bnn_io::wording::Blame;
use bnn_numerics::linalg;
use faer::Mat;
use maud::html;
use serde::Serialize;

use crate::analyze::answers::Answers;
use crate::analyze::report::{Drawn, Plot, Point, Scale, Section, figure, heatmap};
use crate::analyze::study::Study;
use crate::kernel::Engine;
use crate::numbers::{percent, short};

/// The side of the heat map: each cell stays visible on a phone.
const SHOWN: usize = 50;
/// The examples behind the spectrum.
const SPECTRUM: usize = 200;
/// An eigenvalue below this share of the trace is rounding noise.
const SMALLEST_SHARE: f64 = 1e-13;

/// The limit kernel on the training examples.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Kernel {
    /// The code that computed it.
    #[serde(flatten)]
    pub engine: Engine,
    /// The largest standard error of any entry: 0 unless it was sampled.
    pub std_error: f64,
    /// The prior variance of an output, averaged over the examples.
    pub mean_variance: f64,
    /// The examples of `correlations`, as rows of the user's files.
    pub rows: Vec<usize>,
    /// What those examples are sorted by: `class` or `target`.
    pub sorted_by: &'static str,
    /// Between each pair of them.
    pub correlations: Vec<Vec<f64>>,
    /// The examples behind `spectrum`.
    pub spectrum_examples: usize,
    /// Eigenvalues over the trace, largest first.
    pub spectrum: Vec<f64>,
}

impl Kernel {
    pub(crate) fn of(study: &Study) -> Result<Self> {
        // With spatial outputs, the mean over sites of the same-site covariance.
        let entry = |i: usize, j: usize| {
            let same_site = study.block(i..i + 1, j..j + 1);
            linalg::trace(same_site.as_ref()) / same_site.nrows() as f64
        };
        let mut shown: Vec<usize> = study.train().take(SHOWN).collect();
        let sorted_by = match &study.data.answers {
            Answers::Labels(labels) => {
                shown.sort_by_key(|&i| labels.classes[i]);
                "class"
            }
            Answers::Targets(targets) => {
                let size: usize = targets.each.iter().product();
                shown.sort_by(|i, j| targets.values[i * size].total_cmp(&targets.values[j * size]));
                "target"
            }
        };
        let correlation = |i, j| match entry(i, i).sqrt() * entry(j, j).sqrt() {
            0.0 => 0.0,
            scale => entry(i, j) / scale,
        };

        let size = study.train().len().min(SPECTRUM);
        let leading = Mat::from_fn(size, size, entry);
        let (eigenvalues, _) =
            linalg::symmetric_eigen(leading.as_ref()).ok_or("no eigenvalues were found").or_fail()?;
        let trace = linalg::trace(leading.as_ref());
        let mut spectrum: Vec<f64> = eigenvalues.iter().map(|value| value / trace).collect();
        spectrum.retain(|&share| share > SMALLEST_SHARE);
        spectrum.sort_by(|a, b| b.total_cmp(a));
        Ok(Self {
            engine: study.engine.clone(),
            std_error: study.kernel_std_error,
            mean_variance: study.mean_variance(),
            rows: shown.iter().map(|&i| study.rows[i]).collect(),
            sorted_by,
            correlations: shown.iter().map(|&i| shown.iter().map(|&j| correlation(i, j)).collect()).collect(),
            spectrum_examples: size,
            spectrum,
        })
    }

    /// Over the pairs of different examples.
    fn mean_correlation(&self) -> f64 {
        let above_diagonal = || self.correlations.iter().enumerate().flat_map(|(i, row)| &row[i + 1..]);
        above_diagonal().sum::<f64>() / above_diagonal().count() as f64
    }
}

impl Section for Kernel {
    const KEY: &str = "kernel";
    const TITLE: &str = "Kernel";

    fn finding(&self) -> String {
        format!(
            "Before it sees any answer, the infinitely wide network's outputs on two examples have a mean correlation \
             of {:.2}. The top eigenvalue of its kernel is {} of the trace.",
            self.mean_correlation(),
            percent(self.spectrum.first().copied().unwrap_or(0.0)),
        )
    }

    fn render(&self) -> Drawn {
        let points = self.spectrum.iter().zip(1..).map(|(&y, rank)| Point { x: f64::from(rank), y, error: 0.0 });
        let spectrum = Plot::new(("rank", Scale::Log), ("share of the trace", Scale::Log)).dots("eigenvalue", points);
        let (shown, by, size) = (self.rows.len(), self.sorted_by, self.spectrum_examples);
        Ok(html! {
            p {
                "With infinitely many channels, each output of the network is a Gaussian process. Its kernel says how "
                "alike the network finds two inputs before it has seen any answer."
                @if self.std_error > 0.0 {
                    " It was sampled, with standard errors of up to " (short(100.0 * self.std_error / self.mean_variance))
                    "% of its mean variance."
                }
            }
            div.figures {
                (figure(
                    heatmap(&self.correlations, &format!("example, sorted by {by}"))?,
                    &format!("Correlations among {shown} training examples. Dark blocks on the diagonal mean that the prior suits the task."),
                ))
                (figure(
                    spectrum.render()?,
                    &format!("The kernel's spectrum on {size} training examples. The faster it falls, the smoother the functions that the prior favours."),
                ))
            }
        })
    }
}
