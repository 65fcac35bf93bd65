//! A command's result, printed as text or as one JSON object.

use std::io::{self, BufWriter, Write};

use anyhow::{Result, bail};
use faer::MatRef;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::json;
use crate::session::Session;

/// What a command found. Commands never print: they return this.
#[derive(Clone)]
pub struct Outcome {
    text: String,
    fields: Map<String, Value>,
    warnings: Vec<String>,
    failure: Option<String>,
    survives_interrupt: bool,
}

impl Outcome {
    /// `text` is for people; `fields`, a struct or a map, gives the keys of `--json`.
    ///
    /// `serde_json::json!` turns an infinity into null before it gets here: use a struct or [`json::number`].
    pub fn new(text: impl Into<String>, fields: &impl Serialize) -> Result<Self> {
        let Value::Object(fields) = json::to_value(fields)? else { bail!("a result must be a JSON object") };
        Ok(Self { text: text.into(), fields, warnings: Vec::new(), failure: None, survives_interrupt: false })
    }

    /// Adds warnings, which go to stderr and under the JSON key `warnings`.
    pub fn with_warnings(mut self, warnings: impl IntoIterator<Item = String>) -> Self {
        self.warnings.extend(warnings);
        self
    }

    /// With a reason, makes this a result that is printed as usual and then ends in exit status 1.
    pub fn with_failure(self, failure: Option<String>) -> Self {
        Self { failure, ..self }
    }

    /// Makes this a result that is printed after an interrupt too, since it says itself what it lacks.
    pub fn even_if_interrupted(self) -> Self {
        Self { survives_interrupt: true, ..self }
    }

    /// Whether [`Self::even_if_interrupted`] was called.
    pub fn survives_interrupt(&self) -> bool {
        self.survives_interrupt
    }

    /// The failure, if there is one.
    pub fn verdict(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), |reason| Err(anyhow::Error::msg(reason)))
    }

    /// The object that `--json` prints.
    pub fn into_json(mut self, session: &Session) -> Value {
        self.fields.insert("warnings".into(), self.warnings.into());
        self.fields.insert("notes".into(), crate::notes::all().into());
        self.fields.extend(session.provenance.clone());
        Value::Object(self.fields)
    }

    /// Prints the warnings, then the text or the JSON.
    pub fn print(mut self, session: &Session) -> io::Result<()> {
        for warning in &self.warnings {
            // A closed stderr must not cost the result.
            let _ = writeln!(io::stderr(), "warning: {warning}");
        }
        let mut stdout = BufWriter::new(io::stdout().lock());
        if session.json {
            let unsaved = session.files.failures();
            if !unsaved.is_empty() {
                self.fields.insert("unsaved".into(), unsaved.into());
            }
            serde_json::to_writer(&mut stdout, &self.into_json(session))?;
            writeln!(stdout)?;
        } else {
            writeln!(stdout, "{}", self.text.trim_end())?;
        }
        stdout.flush()
    }
}

/// A text table with its columns aligned. Every line ends in a newline.
pub fn columns<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = std::iter::once(headings.map(String::from)).chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|i| rows.iter().map(|row| row[i].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

/// The top left of a matrix as text, with dots where it goes on. Every line ends in a newline.
pub fn corner(matrix: MatRef<'_, f64>) -> String {
    const SHOWN: usize = 5;
    let line = |row: faer::RowRef<'_, f64>| {
        let cells: String = row.iter().take(SHOWN).map(|entry| format!("{entry:>13.5e}")).collect();
        format!("{cells}{}\n", if row.ncols() > SHOWN { "  …" } else { "" })
    };
    let lines: String = matrix.row_iter().take(SHOWN).map(line).collect();
    if matrix.nrows() > SHOWN { format!("{lines}{:>13}\n", "…") } else { lines }
}
