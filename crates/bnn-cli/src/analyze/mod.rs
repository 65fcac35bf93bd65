//! The main job: one [`Study`] of a network on a data set, and the sections that are computed from it.

mod answers;
mod budget;
mod calibration;
mod dataset;
mod design;
mod process;
mod scaling;
mod sections;
mod split;
mod statistics;
mod step;
mod study;

use anyhow::Result;
use pac_bayes::Settings;

use answers::Answers;
pub use answers::Task;
pub use budget::Budget;
pub use dataset::{Choices, Dataset, MIN_EXAMPLES};
use sections::{Certificate, Classification, FinitePosterior, FiniteWidth, Kernel, Overview, Rates, Regression, Tails};
use step::Step;
pub use study::Study;

use crate::interrupt;
use crate::report::Report;

/// Runs every section that applies, and shows `checkpoint` the report so far between one and the next. After an
/// interrupt it returns the sections that were finished, if there are any.
pub fn report(
    title: String,
    study: &Study,
    certificate: &Settings,
    checkpoint: impl Fn(&Report) -> Result<()>,
) -> Result<Report> {
    let steps = steps(study, certificate);
    let mut report = Report::new(title, steps.iter().map(|step| step.heading).collect());
    for step in steps {
        if !report.is_empty() {
            checkpoint(&report)?;
        }
        match (step.add_to)(&mut report) {
            Err(_) if interrupt::check().is_err() && !report.is_empty() => break,
            added => added?,
        }
    }
    Ok(report)
}

/// In the order of the page. What matters most comes first, in case time runs out.
fn steps<'a>(study: &'a Study, certificate: &'a Settings) -> Vec<Step<'a>> {
    let mut steps = match &study.data.answers {
        Answers::Labels(labels) => vec![
            Step::required(|| Classification::of(study, labels)),
            Step::optional(|| study.in_time(|study| Certificate::of(study, labels, certificate))),
        ],
        Answers::Targets(targets) => vec![Step::required(|| Regression::of(study, targets))],
    };
    steps.extend([
        Step::required(|| Ok(Overview::of(study))),
        Step::required(|| Kernel::of(study)),
        Step::optional(|| study.in_time(FiniteWidth::of)),
        Step::optional(|| study.in_time(Rates::of)),
        Step::optional(|| study.in_time(Tails::of)),
        Step::optional(|| study.in_time(FinitePosterior::of)),
    ]);
    steps
}
