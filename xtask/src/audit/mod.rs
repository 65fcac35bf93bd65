//! `cargo xtask audit`: seeded random questions, each held to a truth that shares no code with the product.

mod network;
mod posteriors;
mod rates;

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use cnn_arch::support::{Stream, stream};
use rayon::prelude::*;

/// No trusted answer may be further from the truth than this many stated errors.
const MOST_ERRORS: f64 = 5.0;
/// So that flagging everything is no way to pass.
const LEAST_TRUSTED_SHARE: f64 = 0.85;

#[derive(clap::Args)]
pub struct Args {
    /// Ask only these families of questions
    families: Vec<String>,
    /// The seed of the questions, and of the answers
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Multiply the numbers of questions by this
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0)]
    scale: f64,
    /// Ask only the question with this number, and print it
    #[arg(long, value_name = "N")]
    only: Option<usize>,
    /// Print every question, and not only the wrong and the flagged ones
    #[arg(long)]
    verbose: bool,
}

/// A number with its standard error.
#[derive(Clone, Copy, Debug)]
struct Measured {
    value: f64,
    error: f64,
}

/// One number that the product gave, beside its truth.
struct Comparison {
    quantity: String,
    answer: Measured,
    truth: Measured,
}

impl Comparison {
    /// How far the answer is from the truth, in their joint standard errors.
    fn errors_off(&self) -> f64 {
        if self.answer.value == self.truth.value {
            return 0.0;
        }
        let errors = (self.answer.value - self.truth.value).abs() / self.answer.error.hypot(self.truth.error);
        if errors.is_nan() { f64::INFINITY } else { errors }
    }
}

/// What came of one question.
struct Finding {
    /// Enough to ask it again by hand.
    question: String,
    comparisons: Vec<Comparison>,
    /// The product's warnings. An answer with none is trusted.
    doubts: Vec<String>,
}

impl Finding {
    fn is_trusted(&self) -> bool {
        self.doubts.is_empty()
    }

    fn errors_off(&self) -> f64 {
        self.comparisons.iter().map(Comparison::errors_off).fold(0.0, f64::max)
    }

    fn is_silently_wrong(&self) -> bool {
        self.is_trusted() && self.errors_off() > MOST_ERRORS
    }

    fn describe(&self) -> String {
        let verdict = match (self.is_trusted(), self.is_silently_wrong()) {
            (false, _) => "flagged",
            (true, false) => "right",
            (true, true) => "WRONG",
        };
        let mut text = format!("{verdict}\n{}\n", self.question.trim_end());
        for comparison @ Comparison { quantity, answer, truth } in &self.comparisons {
            text += &format!(
                "  {quantity}: {:.6e} ± {:.1e}, truth {:.6e} ± {:.1e}: {:.1} errors off\n",
                answer.value,
                answer.error,
                truth.value,
                truth.error,
                comparison.errors_off()
            );
        }
        self.doubts.iter().fold(text, |text, doubt| format!("{text}  warning: {doubt}\n"))
    }
}

/// One kind of question.
struct Family {
    name: &'static str,
    /// How many a full audit asks.
    questions: usize,
    /// Draws a question, puts it to the product, and finds its truth. Every random choice comes from the stream.
    ask: fn(&mut Stream) -> Result<Finding>,
}

impl Family {
    fn finding(&self, seed: u64, number: usize) -> Result<Finding> {
        (self.ask)(&mut stream(seed, self.name, number as u64))
            .with_context(|| format!("question {number} of {} at seed {seed}", self.name))
    }
}

fn families() -> Vec<Family> {
    let mut families = Vec::new();
    families.extend(rates::FAMILIES);
    families.extend(posteriors::FAMILIES);
    families
}

fn table_row(name: &str, findings: &[Finding]) -> String {
    let trusted: Vec<f64> = findings.iter().filter(|finding| finding.is_trusted()).map(Finding::errors_off).collect();
    let share = 100.0 * trusted.len() as f64 / findings.len() as f64;
    let worst = trusted.iter().copied().fold(0.0, f64::max);
    let wrong = findings.iter().filter(|finding| finding.is_silently_wrong()).count();
    format!("| {name} | {} | {share:.0}% | {worst:.1} | {wrong} |\n", findings.len())
}

pub fn run(args: &Args) -> Result<()> {
    let mut families = families();
    let names: Vec<&str> = families.iter().map(|family| family.name).collect();
    for name in &args.families {
        ensure!(names.contains(&name.as_str()), "no family is called {name}; choose from {}", names.join(", "));
    }
    families.retain(|family| args.families.is_empty() || args.families.iter().any(|name| name == family.name));

    let mut table = format!(
        "| family | questions | trusted | worst trusted, in errors | trusted and beyond {MOST_ERRORS} |\n\
         | --- | ---: | ---: | ---: | ---: |\n"
    );
    let mut all = Vec::new();
    for family in &families {
        let count = (family.questions as f64 * args.scale).ceil() as usize;
        let numbers = args.only.map_or(0..count, |only| only..only + 1);
        let ask = |number: usize| {
            let started = Instant::now();
            let finding = family.finding(args.seed, number)?;
            if args.verbose || args.only.is_some() || !finding.is_trusted() || finding.is_silently_wrong() {
                println!("{} {number}, in {:.1?}: {}", family.name, started.elapsed(), finding.describe());
            }
            Ok(finding)
        };
        let findings: Vec<Finding> = numbers.into_par_iter().map(ask).collect::<Result<_>>()?;
        table += &table_row(family.name, &findings);
        all.extend(findings);
    }
    println!("{table}{}", table_row("all", &all));

    let wrong = all.iter().filter(|finding| finding.is_silently_wrong()).count();
    let trusted = all.iter().filter(|finding| finding.is_trusted()).count();
    ensure!(wrong == 0, "{wrong} trusted answers are more than {MOST_ERRORS} errors from the truth");
    ensure!(trusted as f64 >= LEAST_TRUSTED_SHARE * all.len() as f64, "only {trusted} of {} are trusted", all.len());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first questions of each family.
    const SLICE: usize = 2;

    #[test]
    fn a_slice_of_the_audit_finds_no_trusted_wrong_answer() {
        let mut findings = Vec::new();
        for family in families() {
            findings.extend((0..SLICE).map(|number| family.finding(0, number).unwrap()));
        }
        for finding in &findings {
            assert!(!finding.is_silently_wrong(), "{}", finding.describe());
        }
        assert!(2 * findings.iter().filter(|finding| finding.is_trusted()).count() > findings.len());
    }
}
