//! How fast finite networks' predictions close on the Gaussian process's as they widen.

use bnn_io::Result;
use bnn_io::wording::Blame;
use bnn_numerics::stream;
use bnn_posterior::{Gaussian, GpPosterior, OutputLayout, Problem, SamplerOptions, class_targets, smc};
use faer::Mat;
use maud::html;
use rand::RngExt;
use serde::Serialize;

use crate::WarningKind;
use crate::analyze::answers::Answers;
use crate::analyze::report::{Concern, Drawn, Plot, Point, Scale, Section, figure, table};
use crate::analyze::require::require;
use crate::analyze::statistics::Estimate;
use crate::analyze::study::Study;

const TRAIN_EXAMPLES: usize = 12;
const TEST_EXAMPLES: usize = 10;
/// The noise variance, as a share of the prior's mean variance. Less would slow the sampler down.
const NOISE_SHARE: f64 = 0.5;
const TARGET_ESS: f64 = 100.0;
const MOST_DRAWS: usize = 1600;
/// The most predictions of one width in the plot.
const SHOWN: usize = 100;

/// Finite networks' predictions on a few examples, beside the Gaussian process's.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FinitePosterior {
    /// The examples that were conditioned on.
    pub train_examples: usize,
    /// Those that were predicted.
    pub test_examples: usize,
    /// The variance of the noise, in the units of the standardised targets.
    pub noise_var: f64,
    /// Like each width's `mean`: for the standardised targets, and row-major in `(test example, channel, site)`.
    pub gp_mean: Vec<f64>,
    /// One run of the sampler at each width.
    pub widths: Vec<AtWidth>,
}

/// The posterior at one width.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AtWidth {
    /// The channels of the first stage.
    pub width: usize,
    /// The root mean square of the two means' difference, over that of the process's posterior deviation.
    /// Its error is the same figure for the means' own errors, which holds however they are correlated.
    pub distance: Estimate,
    /// The effective sample size.
    pub ess: f64,
    /// The disagreement between chains. It is 1 if there is none.
    pub r_hat: Option<f64>,
    /// Whether the figures can be relied on.
    pub converged: bool,
    /// The posterior mean of each test output.
    pub mean: Vec<f64>,
    /// Its Monte Carlo error.
    pub mean_std_error: Vec<f64>,
}

impl FinitePosterior {
    pub(crate) fn of(study: &Study) -> Result<Self> {
        require!(!study.arch.hidden_stages().is_empty(), "with no hidden stage, the network is the Gaussian process");
        let train = 0..study.train().len().min(TRAIN_EXAMPLES);
        let test = study.test().start..study.test().end.min(study.test().start + TEST_EXAMPLES);
        let networks = study.budget.sampled_networks(&study.arch, train.len())?;
        let output = study.arch.output();
        let layout = |examples| OutputLayout { examples, channels: output.channels, sites: output.sites() };
        let targets = match &study.data.answers {
            Answers::Labels(labels) => class_targets(&labels.classes[train.clone()], output.channels).or_fail()?,
            Answers::Targets(all) => {
                layout(train.len()).to_matrix(&all.values[..train.len() * output.values()]).or_fail()?
            }
        };
        let targets = standardised(targets, study.mean_variance());
        let noise = Gaussian::new(NOISE_SHARE * study.mean_variance()).or_fail()?;
        let process = GpPosterior::fit(study.block(train.clone(), train.clone()).as_ref(), targets.as_ref(), noise)
            .or_fail()?
            .predict(study.block(train.clone(), test.clone()).as_ref(), &study.variances(test.clone()))
            .or_fail()?;
        let gp_mean = layout(test.len()).to_array(|row, channel| process.mean[(row, channel)]);
        let total_variance = process.variance.iter().sum::<f64>() * output.channels as f64;
        require!(total_variance > 0.0, "the kernel is 0 on the test inputs picked for it");

        let targets = layout(train.len()).to_array(|row, channel| targets[(row, channel)]);
        let (inputs, test_inputs) = (study.few_inputs(train.len()), study.data.inputs.select(test.clone()));
        let mut widths = Vec::new();
        for arch in &networks {
            let (width, mut options) = (arch.width(), SamplerOptions::default());
            options.seed = stream(study.session.seed, "analyze posteriors", width as u64).random();
            (options.target_ess, options.most_draws) = (TARGET_ESS, Some(MOST_DRAWS));
            let problem = Problem::new(arch, &inputs, &targets, &noise, &test_inputs).or_fail()?;
            let found = smc(problem, options, &study.progress(&format!("posterior at width {width}"))).or_fail()?;
            let gap: f64 = found.mean.iter().zip(&gp_mean).map(|(finite, limit)| (finite - limit).powi(2)).sum();
            let error: f64 = found.mean_std_error.iter().map(|error| error * error).sum();
            widths.push(AtWidth {
                width,
                distance: Estimate { value: (gap / total_variance).sqrt(), std_error: (error / total_variance).sqrt() },
                ess: found.ess,
                r_hat: found.r_hat,
                converged: found.converged,
                mean: found.mean,
                mean_std_error: found.mean_std_error,
            });
        }
        Ok(Self {
            train_examples: train.len(),
            test_examples: test.len(),
            noise_var: noise.variance(),
            gp_mean,
            widths,
        })
    }

    fn with_convergence(&self, converged: bool) -> impl DoubleEndedIterator<Item = &AtWidth> {
        self.widths.iter().filter(move |at| at.converged == converged)
    }

    /// The narrowest and the widest run that converged, or as many of those two as there are.
    fn ends(&self) -> Vec<&AtWidth> {
        let mut converged = self.with_convergence(true);
        [converged.next(), converged.next_back()].into_iter().flatten().collect()
    }

    fn shortfall(&self) -> Option<String> {
        let widths: Vec<String> = self.with_convergence(false).map(|at| at.width.to_string()).collect();
        (!widths.is_empty()).then(|| format!("did not converge at width {}", widths.join(", ")))
    }
}

/// Gives each channel mean 0 and this variance, so that the targets are of a size that the prior expects.
fn standardised(mut targets: Mat<f64>, variance: f64) -> Mat<f64> {
    let rows = targets.nrows() as f64;
    for mut column in targets.col_iter_mut() {
        // Measured from the first, equal targets become exactly 0.
        let first = column[0];
        column.as_mut().iter_mut().for_each(|y| *y -= first);
        let mean = column.sum() / rows;
        column.as_mut().iter_mut().for_each(|y| *y -= mean);
        let norm = column.norm_l2().max(f64::MIN_POSITIVE);
        column.iter_mut().for_each(|y| *y = *y / norm * (rows * variance).sqrt());
    }
    targets
}

impl Section for FinitePosterior {
    const KEY: &str = "finite_posterior";
    const TITLE: &str = "Finite predictions";

    fn finding(&self) -> String {
        let describe = |at: &AtWidth| format!("{} at width {}", at.distance, at.width);
        let ends: Vec<String> = self.ends().into_iter().map(describe).collect();
        let found = (!ends.is_empty()).then(|| {
            format!(
                "On {} examples, a finite network's predictions differ from the Gaussian process's, in posterior \
                 deviations, by {}.",
                self.train_examples,
                ends.join(", and ")
            )
        });
        let shortfall = self.shortfall().map(|shortfall| format!("The sampler {shortfall}."));
        [found, shortfall].into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    fn render(&self) -> Drawn {
        let mut distances = Plot::new(("width n", Scale::Log), ("distance, in posterior deviations", Scale::Linear));
        for (name, converged) in [("converged", true), ("not converged", false)] {
            let points: Vec<_> = self.with_convergence(converged).map(|at| at.distance.at(at.width as f64)).collect();
            if !points.is_empty() {
                distances = distances.dots(name, points);
            }
        }
        let distances = distances.guide("Gaussian process", self.widths.iter().map(|at| (at.width as f64, 0.0)));
        let range = [f64::min, f64::max].map(|end| self.gp_mean.iter().copied().fold(self.gp_mean[0], end));
        let mut means =
            Plot::new(("mean of the Gaussian process", Scale::Linear), ("mean of the network", Scale::Linear));
        for at in self.ends() {
            let shown = (0..at.mean.len()).step_by(at.mean.len().div_ceil(SHOWN));
            let points = shown.map(|k| Point { x: self.gp_mean[k], y: at.mean[k], error: 2.0 * at.mean_std_error[k] });
            means = means.dots(&format!("width {}", at.width), points);
        }
        let rows = self.widths.iter().map(|at| {
            let r_hat = at.r_hat.map_or_else(String::new, |r_hat| format!("{r_hat:.3}"));
            let converged = if at.converged { "yes" } else { "no" }.to_string();
            [at.width.to_string(), at.distance.to_string(), format!("{:.0}", at.ess), r_hat, converged]
        });
        Ok(html! {
            p {
                "At each width, the posterior given " (self.train_examples) " training examples was sampled by SMC, "
                "with the targets standardised to the prior's variance, and noise with " (100.0 * NOISE_SHARE) "% of that variance. "
                "The distance is the root mean square gap between its mean and the Gaussian process's on "
                (self.test_examples) " test examples, over the process's posterior deviation. "
                "More examples need wider networks to come as close."
            }
            div.figures {
                (figure(distances.render()?, "Bars span two Monte Carlo errors on each side."))
                @if !self.ends().is_empty() {
                    (figure(means.guide("equal", range.map(|x| (x, x))).render()?, "Each point is one test output."))
                }
                (figure(table(["width", "distance", "ESS", "R-hat", "converged"], rows), "The runs, with one Monte Carlo error."))
            }
        })
    }

    fn warnings(&self) -> Vec<Concern> {
        let warning = |shortfall| Concern {
            kind: WarningKind::NotConverged,
            text: format!("the short run of the sampler {shortfall}; `bnn posterior` runs it longer"),
        };
        // Such runs are marked wherever they show, and the finding rests on the others, if there are any.
        self.shortfall().filter(|_| self.ends().is_empty()).map(warning).into_iter().collect()
    }
}
