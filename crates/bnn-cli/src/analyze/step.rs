//! A section that is still to be computed.

use anyhow::Result;

use crate::interrupt;
use crate::report::{Heading, Report, Section};

type AddTo<'a> = Box<dyn FnOnce(&mut Report) -> Result<()> + 'a>;

/// The work for one section.
pub struct Step<'a> {
    pub heading: Heading,
    /// Computes the section and adds it. After an interrupt it fails, and adds nothing.
    pub add_to: AddTo<'a>,
}

impl<'a> Step<'a> {
    /// A section whose failure is the run's.
    pub fn required<S: Section>(compute: impl FnOnce() -> Result<S> + 'a) -> Self {
        let add_to = |report: &mut Report| report.add(&uninterrupted(compute)??);
        Self { heading: Heading::of::<S>(), add_to: Box::new(add_to) }
    }

    /// A section that the report can do without.
    pub fn optional<S: Section>(compute: impl FnOnce() -> Result<S> + 'a) -> Self {
        let add_to = |report: &mut Report| report.add_if_possible(uninterrupted(compute)?);
        Self { heading: Heading::of::<S>(), add_to: Box::new(add_to) }
    }
}

/// A section may outlive a part of it that was cancelled, so what it has after an interrupt cannot be kept.
fn uninterrupted<T>(compute: impl FnOnce() -> T) -> Result<T> {
    interrupt::check()?;
    let found = compute();
    interrupt::check()?;
    Ok(found)
}
