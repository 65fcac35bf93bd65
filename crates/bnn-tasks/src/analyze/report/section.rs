//! What a report is made of.

use super::plot::Drawn;
use crate::WarningKind;

/// One question and its answer.
pub trait Section {
    /// Its key in the JSON, and its anchor in the page.
    const KEY: &str;
    /// The heading.
    const TITLE: &str;

    /// The answer in a sentence or two of plain words.
    fn finding(&self) -> String;

    /// The plots and tables, with what it takes to read them.
    fn render(&self) -> Drawn;

    /// What the answer does not cover, and why. Arguments may be marked in it.
    fn left_out(&self) -> Option<String> {
        None
    }

    /// Reasons to distrust the answer.
    fn warnings(&self) -> Vec<Concern> {
        Vec::new()
    }
}

/// A warning whose arguments are still marked.
pub struct Concern {
    pub kind: WarningKind,
    pub text: String,
}

/// What a section is called.
#[derive(Clone, Copy)]
pub struct Heading {
    pub key: &'static str,
    pub title: &'static str,
}

impl Heading {
    pub fn of<S: Section>() -> Self {
        Self { key: S::KEY, title: S::TITLE }
    }
}
