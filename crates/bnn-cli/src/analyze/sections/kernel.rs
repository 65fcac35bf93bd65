//! What the network computes at infinite width: its kernel.

use anyhow::{Context, Result};
use cnn_arch::linalg;
use faer::Mat;
use maud::{Markup, html};
use serde::Serialize;

use crate::analyze::{Answers, Study};
use crate::kernels::PathTaken;
use crate::report::{Plot, Point, Scale, Section, figure, heatmap, percent, short};

/// The side of the heat map: each cell stays visible on a phone.
const SHOWN: usize = 50;
/// The examples behind the spectrum.
const SPECTRUM: usize = 200;
/// An eigenvalue below this share of the trace is rounding noise.
const SMALLEST_SHARE: f64 = 1e-13;

#[derive(Serialize)]
pub struct Kernel {
    #[serde(flatten)]
    path: PathTaken,
    /// The largest of any entry.
    std_error: f64,
    mean_variance: f64,
    /// The examples of `correlations`, as rows of the user's files.
    rows: Vec<usize>,
    sorted_by: &'static str,
    correlations: Vec<Vec<f64>>,
    spectrum_examples: usize,
    /// Eigenvalues over the trace, largest first.
    spectrum: Vec<f64>,
}

impl Kernel {
    pub fn of(study: &Study) -> Result<Self> {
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
        let (eigenvalues, _) = linalg::symmetric_eigen(leading.as_ref()).context("no eigenvalues were found")?;
        let trace = linalg::trace(leading.as_ref());
        let mut spectrum: Vec<f64> = eigenvalues.iter().map(|value| value / trace).collect();
        spectrum.retain(|&share| share > SMALLEST_SHARE);
        spectrum.sort_by(|a, b| b.total_cmp(a));
        Ok(Self {
            path: study.path.clone(),
            std_error: study.kernel_std_error,
            mean_variance: study.mean_variance(),
            rows: shown.iter().map(|&i| study.rows[i]).collect(),
            sorted_by,
            correlations: shown.iter().map(|&i| shown.iter().map(|&j| correlation(i, j)).collect()).collect(),
            spectrum_examples: size,
            spectrum,
        })
    }
}

impl Section for Kernel {
    const KEY: &str = "kernel";
    const TITLE: &str = "Kernel";

    fn finding(&self) -> String {
        format!(
            "Before it sees any answer, an infinitely wide network's output has variance {}, and one pattern across \
             the examples accounts for {} of it.",
            short(self.mean_variance),
            percent(self.spectrum.first().copied().unwrap_or(0.0)),
        )
    }

    fn render(&self) -> Result<Markup> {
        let points = self.spectrum.iter().zip(1..).map(|(&y, rank)| Point { x: f64::from(rank), y, error: 0.0 });
        let spectrum = Plot::new(("rank", Scale::Log), ("share of the trace", Scale::Log)).dots("eigenvalue", points);
        let (shown, by, size) = (self.rows.len(), self.sorted_by, self.spectrum_examples);
        Ok(html! {
            p {
                "With infinitely many channels, each output of the network is a Gaussian process. Its kernel says how "
                "alike the network finds two inputs before it has seen any answer. It was computed on the " (self.path) "."
                @if self.std_error > 0.0 { " It was sampled, with standard errors up to " (short(self.std_error)) "." }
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
