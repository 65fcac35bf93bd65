//! The main job: one [`Study`] of a network on a data set, and the sections that are computed from it.

mod budget;
mod calibration;
mod dataset;
mod process;
mod sections;
mod statistics;
mod study;

use anyhow::Result;
use pac_bayes::Settings;

use dataset::Answers;
pub use dataset::{Dataset, MIN_EXAMPLES, Task};
use sections::{Certificate, Classification, FinitePosterior, FiniteWidth, Kernel, Overview, Rates, Regression, Tails};
pub use study::Study;

use crate::report::Report;

/// Runs every section that applies, in the order of the page.
pub fn report(title: String, study: &Study, certificate: &Settings) -> Result<Report> {
    let mut report = Report::new(title);
    report.add(&Overview::of(study))?;
    report.add(&Kernel::of(study)?)?;
    report.add_if_possible(FiniteWidth::of(study))?;
    report.add_if_possible(Rates::of(study))?;
    report.add_if_possible(Tails::of(study))?;
    match &study.data.answers {
        Answers::Labels(labels) => {
            report.add(&Classification::of(study, labels)?)?;
            report.add_if_possible(Certificate::of(study, labels, certificate))?;
        }
        Answers::Targets(targets) => report.add(&Regression::of(study, targets)?)?,
    }
    report.add_if_possible(FinitePosterior::of(study))?;
    Ok(report)
}
