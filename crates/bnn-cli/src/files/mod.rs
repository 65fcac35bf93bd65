//! The files of one run. Every output is checked and written through here, so that in any command it appears whole or
//! not at all, never replaces an input, and does not take the printed result with it if it fails.

mod input;
mod output;
mod place;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

pub use self::input::Input;
pub use self::output::{OutputFile, OutputFolder};
use self::place::Place;
use crate::error::refuse;
use crate::interrupt::{Hold, Signals};

/// What a run reads, what it means to write, and what it could not write.
#[derive(Default)]
pub struct Files {
    inputs: Vec<Input>,
    signals: Signals,
    claims: Mutex<Vec<Claim>>,
    /// Why the last write to each path failed.
    failures: Mutex<BTreeMap<PathBuf, String>>,
}

/// A file that `flag` is going to write.
struct Claim {
    flag: String,
    place: Place,
}

impl Files {
    /// For a run that reads `inputs`, and that `signals` can end.
    pub fn new(inputs: Vec<Input>, signals: Signals) -> Self {
        Self { inputs, signals, ..Self::default() }
    }

    /// A message for each file that could not be saved.
    pub fn failures(&self) -> Vec<String> {
        self.failures.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }

    /// To be held while a temporary file exists, so that no signal leaves it behind.
    pub fn hold_exit(&self) -> Hold<'_> {
        self.signals.hold_exit()
    }

    /// Refuses `path` if it is something that another flag names.
    fn refuse_input(&self, flag: &str, path: &Path) -> Result<()> {
        let place = Place::of(path);
        match self.inputs.iter().find(|input| input.flag != flag && input.includes(&place)) {
            Some(input) => refuse!("{flag} {}: this is {}; save under another name", path.display(), input.describe()),
            None => Ok(()),
        }
    }

    /// Reserves `path` for `flag`, unless it is an input or another output.
    fn claim(&self, flag: &str, path: &Path) -> Result<()> {
        self.refuse_input(flag, path)?;
        let place = Place::of(path);
        let mut claims = self.claims.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(other) = claims.iter().find(|claim| claim.place.overlaps(&place)) {
            refuse!("{} and {flag} name the same file, {}; give each its own", other.flag, path.display());
        }
        claims.push(Claim { flag: flag.to_owned(), place });
        Ok(())
    }

    /// Keeps how the last write to `path` went.
    fn record(&self, path: &Path, failure: Option<String>) {
        let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        match failure {
            Some(failure) => failures.insert(path.to_owned(), failure),
            None => failures.remove(path),
        };
    }
}
