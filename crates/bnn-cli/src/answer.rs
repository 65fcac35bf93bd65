//! A task's outcome, printed as text or as one JSON object.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use bnn_tasks::{Context, Outcome};
use serde::Serialize;
use serde_json::{Map, Value};

/// What a command has to say. Commands never print: they return this.
pub struct Answer {
    body: Body,
    warnings: Vec<String>,
    failures: Vec<String>,
}

enum Body {
    Text(String),
    Json(Map<String, Value>),
}

impl Answer {
    /// `text` describes the result for people. It is not called with `--json`.
    pub fn new<T: Serialize>(outcome: &Outcome<T>, context: &Context, text: impl FnOnce(&T) -> String) -> Result<Self> {
        Ok(Self {
            body: if context.for_json { Body::Json(outcome.to_json()?) } else { Body::Text(text(&outcome.result)) },
            warnings: outcome.warnings.iter().map(|warning| warning.text.clone()).collect(),
            failures: outcome.unsaved.clone(),
        })
    }

    /// For a command that is no task: its `text`, which `--json` puts under `key`.
    pub fn of_text(key: &str, text: String, context: &Context) -> Self {
        let body = if context.for_json {
            let empty_lists = ["warnings", "notes"].map(|list| (list.into(), Value::Array(Vec::new())));
            Body::Json([(key.into(), text.into())].into_iter().chain(empty_lists).collect())
        } else {
            Body::Text(text)
        };
        Self { body, warnings: Vec::new(), failures: Vec::new() }
    }

    /// With a reason, makes this an answer that is printed as usual and then ends in exit status 1.
    pub fn with_failure(mut self, reason: Option<&str>) -> Self {
        self.failures.extend(reason.map(String::from));
        self
    }

    /// Why the run failed, although it has an answer.
    pub fn failures(&self) -> &[String] {
        &self.failures
    }

    /// Prints the warnings, then the text, or the JSON with its `provenance`.
    pub fn print(&self, provenance: Map<String, Value>) -> io::Result<()> {
        #[derive(Serialize)]
        struct Joined<'a> {
            #[serde(flatten)]
            fields: &'a Map<String, Value>,
            #[serde(flatten)]
            provenance: Map<String, Value>,
        }
        for warning in &self.warnings {
            // A closed stderr must not cost the result.
            let _ = writeln!(io::stderr(), "warning: {warning}");
        }
        let mut stdout = BufWriter::new(io::stdout().lock());
        match &self.body {
            Body::Text(text) => stdout.write_all(text.trim_end().as_bytes())?,
            Body::Json(fields) => serde_json::to_writer(&mut stdout, &Joined { fields, provenance })?,
        }
        writeln!(stdout)?;
        stdout.flush()
    }
}
