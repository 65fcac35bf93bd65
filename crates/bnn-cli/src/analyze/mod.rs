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
mod study;

use anyhow::Result;
use pac_bayes::Settings;

use answers::Answers;
pub use answers::Task;
pub use budget::Budget;
pub use dataset::{Choices, Dataset, MIN_EXAMPLES};
use sections::{Certificate, Classification, FinitePosterior, FiniteWidth, Kernel, Overview, Rates, Regression, Tails};
pub use study::Study;

use crate::report::Report;

/// Runs every section that applies, in the order of the page. What matters most comes first, in case time runs out.
pub fn report(title: String, study: &Study, certificate: &Settings) -> Result<Report> {
    let mut report = Report::new(title);
    match &study.data.answers {
        Answers::Labels(labels) => {
            report.add(&Classification::of(study, labels)?)?;
            report.add_if_possible(study.in_time(|study| Certificate::of(study, labels, certificate)))?;
        }
        Answers::Targets(targets) => report.add(&Regression::of(study, targets)?)?,
    }
    report.add(&Overview::of(study))?;
    report.add(&Kernel::of(study)?)?;
    report.add_if_possible(study.in_time(FiniteWidth::of))?;
    report.add_if_possible(study.in_time(Rates::of))?;
    report.add_if_possible(study.in_time(Tails::of))?;
    report.add_if_possible(study.in_time(FinitePosterior::of))?;
    Ok(report)
}
