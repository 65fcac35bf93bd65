//! A section that is still to be computed.

use bnn_io::{Host, Result};

use super::analysis::Analysis;
use super::report::{Heading, Report, Section};

type AddTo<'a> = Box<dyn FnOnce(&mut Report, &mut Analysis, &Host) -> Result<()> + 'a>;

/// The work for one section.
pub struct Step<'a> {
    pub heading: Heading,
    /// Computes the section, and adds it to both. After a cancellation it fails, and adds nothing.
    pub add_to: AddTo<'a>,
}

impl<'a> Step<'a> {
    /// A section whose failure is the run's. `keep` puts it in its place in the analysis.
    pub fn required<S: Section + 'a>(compute: impl FnOnce() -> Result<S> + 'a, keep: fn(&mut Analysis, S)) -> Self {
        Self::new(true, compute, keep)
    }

    /// A section that the report can do without.
    pub fn optional<S: Section + 'a>(compute: impl FnOnce() -> Result<S> + 'a, keep: fn(&mut Analysis, S)) -> Self {
        Self::new(false, compute, keep)
    }

    fn new<S: Section + 'a>(
        is_required: bool,
        compute: impl FnOnce() -> Result<S> + 'a,
        keep: fn(&mut Analysis, S),
    ) -> Self {
        let add_to = move |report: &mut Report, analysis: &mut Analysis, host: &Host| {
            host.check()?;
            let found = compute();
            // A section may outlive a part of it that was cancelled, so what it has then cannot be kept.
            host.check()?;
            match found {
                Ok(section) => {
                    report.add(&section)?;
                    keep(analysis, section);
                }
                Err(error) if is_required => return Err(error),
                Err(reason) => report.give_up(Heading::of::<S>(), &reason.message()),
            }
            Ok(())
        };
        Self { heading: Heading::of::<S>(), add_to: Box::new(add_to) }
    }
}
