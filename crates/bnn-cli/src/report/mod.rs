//! A report made of independent sections, as text, JSON and one self-contained page.

mod bars;
mod heatmap;
mod page;
mod plot;

use anyhow::Result;
use maud::Markup;
use serde::Serialize;
use serde_json::{Map, Value};

pub use bars::bars;
pub use heatmap::heatmap;
pub use page::{figure, table};
pub use plot::{Plot, Point, Scale};

use crate::json;

/// One question and its answer. The serialised form goes into the JSON under [`Self::KEY`].
pub trait Section: Serialize {
    /// The JSON key and the anchor in the page.
    const KEY: &str;
    /// The heading.
    const TITLE: &str;

    /// The answer in a sentence or two of plain words.
    fn finding(&self) -> String;

    /// The plots and tables, with what it takes to read them.
    fn render(&self) -> Result<Markup>;

    /// Figures to repeat at the top level of the JSON.
    fn headlines(&self) -> Vec<(&'static str, f64)> {
        Vec::new()
    }

    /// What the answer does not cover, and why.
    fn left_out(&self) -> Option<String> {
        None
    }

    /// Reasons to distrust the answer.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What a section is called.
#[derive(Clone, Copy)]
pub struct Heading {
    key: &'static str,
    title: &'static str,
}

impl Heading {
    pub fn of<S: Section>() -> Self {
        Self { key: S::KEY, title: S::TITLE }
    }
}

/// A section after it has been rendered.
struct Part {
    heading: Heading,
    finding: String,
    body: Markup,
}

/// Sections in the order they were added.
pub struct Report {
    title: String,
    parts: Vec<Part>,
    /// The sections that were planned, and are neither added nor given up.
    unfinished: Vec<Heading>,
    fields: Map<String, Value>,
    left_out: Vec<String>,
    warnings: Vec<String>,
}

impl Report {
    /// A report with none of its `planned` sections yet.
    pub fn new(title: String, planned: Vec<Heading>) -> Self {
        Self {
            title,
            parts: Vec::new(),
            unfinished: planned,
            fields: Map::new(),
            left_out: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Adds a section at the end.
    pub fn add<S: Section>(&mut self, section: &S) -> Result<()> {
        self.fields.extend(section.headlines().into_iter().map(|(key, value)| (key.into(), json::number(value))));
        self.fields.insert(S::KEY.into(), json::to_value(section)?);
        self.left_out.extend(section.left_out());
        self.warnings.extend(section.warnings());
        self.parts.push(Part { heading: Heading::of::<S>(), finding: section.finding(), body: section.render()? });
        self.unfinished.retain(|heading| heading.key != S::KEY);
        Ok(())
    }

    /// Adds a section, or else the reason why it is missing.
    pub fn add_if_possible<S: Section>(&mut self, section: Result<S>) -> Result<()> {
        match section {
            Ok(section) => return self.add(&section),
            Err(reason) => self.left_out.push(format!("the section \"{}\": {reason:#}", S::TITLE)),
        }
        self.unfinished.retain(|heading| heading.key != S::KEY);
        Ok(())
    }

    /// Whether no section has been added.
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// The keys of the sections that are still to come.
    pub fn unfinished(&self) -> Vec<&'static str> {
        self.unfinished.iter().map(|heading| heading.key).collect()
    }

    /// The headline figures and each section's result.
    pub fn fields(&self) -> &Map<String, Value> {
        &self.fields
    }

    /// The examples and the sections that are missing, each with its reason.
    pub fn left_out(&self) -> Vec<String> {
        let not_yet = |heading: &Heading| {
            format!("the section \"{}\": the run was interrupted before its end, or is still at work", heading.title)
        };
        self.left_out.iter().cloned().chain(self.unfinished.iter().map(not_yet)).collect()
    }

    /// Every section's warnings.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The findings, one section to a line.
    pub fn summary(&self) -> String {
        self.parts.iter().map(|part| format!("{}: {}\n", part.heading.title, part.finding)).collect()
    }
}

/// A share as a percentage with one decimal.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// Three significant digits, in scientific notation only when far from 1.
pub fn short(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size if (1e-3..1e5).contains(&size) => format!("{value:.*}", (2.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.2e}"),
    }
}
