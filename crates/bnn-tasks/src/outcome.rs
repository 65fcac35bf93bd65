//! A task's result, with what was said and saved on the way.

use std::path::PathBuf;

use bnn_io::Result;
use bnn_io::wording::fail;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{Warning, json};

/// What a task returns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome<T> {
    /// What was asked for.
    pub result: T,
    /// Reasons to doubt it.
    pub warnings: Vec<Warning>,
    /// How the files were read, wherever that took a choice.
    pub notes: Vec<String>,
    /// The outputs that were written.
    pub saved: Vec<SavedFile>,
    /// Why each of the others was not. A file that cannot be saved does not cost the result, so check this.
    pub unsaved: Vec<String>,
}

/// An output that was written whole.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SavedFile {
    /// The field of the request that asked for it.
    pub argument: &'static str,
    /// As the request spelt it.
    pub path: PathBuf,
    /// The shape of its array, if it is a `.npy` file.
    pub shape: Option<Vec<usize>>,
}

impl<T: Serialize> Outcome<T> {
    /// The result's keys, then `unsaved` if there are any, `warnings` and `notes`.
    pub fn to_json(&self) -> Result<Map<String, Value>> {
        let Value::Object(mut fields) = json::to_value(&self.result)? else { fail!("a result must be a JSON object") };
        if !self.unsaved.is_empty() {
            fields.insert("unsaved".into(), self.unsaved.clone().into());
        }
        fields.insert("warnings".into(), self.warnings.iter().map(|warning| warning.text.as_str()).collect());
        fields.insert("notes".into(), self.notes.clone().into());
        Ok(fields)
    }
}
