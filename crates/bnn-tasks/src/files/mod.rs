//! The files of one run. Every output is checked and written through here, so that in any task it appears whole or
//! not at all, never replaces an input, and does not take the result with it if it fails.

mod input;
mod output;
mod place;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bnn_io::wording::{fail, refuse};
use bnn_io::{Host, Result};

pub use self::input::{CERTIFICATE, NamedPaths};
pub use self::output::{OutputFile, OutputFolder};
use self::place::Place;
use crate::session::Session;
use crate::{Context, SavedFile};

/// Saves `contents` as a task saves its outputs: whole, or not at all. Messages call the argument `path`.
pub fn save(path: &Path, contents: &[u8], context: &Context) -> Result<()> {
    let write =
        |session: &Session| OutputFile::check("path", path, &session.files)?.write(|file| file.write_all(contents));
    match Session::run(context, NamedPaths::default(), write)?.unsaved.first() {
        Some(failure) => fail!("{failure}"),
        None => Ok(()),
    }
}

/// What a run reads, what it means to write, and how writing went.
pub struct Files {
    paths: NamedPaths,
    host: Host,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    claims: Vec<Claim>,
    saved: Vec<SavedFile>,
    /// Why the last write to each path failed.
    failures: BTreeMap<PathBuf, String>,
}

/// A file that `argument` is going to write.
struct Claim {
    argument: &'static str,
    place: Place,
}

impl Files {
    pub fn new(paths: NamedPaths, host: &Host) -> Self {
        Self { paths, host: host.clone(), ledger: Mutex::default() }
    }

    /// The files whose last write worked, in order.
    pub fn saved(&self) -> Vec<SavedFile> {
        self.ledger().saved.clone()
    }

    /// A message for each of the others.
    pub fn failures(&self) -> Vec<String> {
        self.ledger().failures.values().cloned().collect()
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Refuses `path` if it is something that another argument names.
    fn refuse_input(&self, argument: &str, path: &Path) -> Result<()> {
        let place = Place::of(path);
        if let Some(input) = self.paths.0.iter().find(|input| input.argument != argument && input.includes(&place)) {
            refuse!("⟦{argument}⟧ {}: this is {}; save under another name", path.display(), input.describe());
        }
        Ok(())
    }

    /// Reserves `path` for `argument`, unless it is an input or another output.
    fn claim(&self, argument: &'static str, path: &Path) -> Result<()> {
        self.refuse_input(argument, path)?;
        let place = Place::of(path);
        let claims = &mut self.ledger().claims;
        if let Some(other) = claims.iter().find(|claim| claim.place.overlaps(&place)) {
            refuse!("⟦{}⟧ and ⟦{argument}⟧ name the same file, {}; give each its own", other.argument, path.display());
        }
        claims.push(Claim { argument, place });
        Ok(())
    }

    /// Keeps how the last write of `file` went.
    fn record(&self, file: SavedFile, failure: Option<String>) {
        let mut ledger = self.ledger();
        ledger.saved.retain(|earlier| (earlier.argument, &earlier.path) != (file.argument, &file.path));
        ledger.failures.remove(&file.path);
        match failure {
            Some(failure) => drop(ledger.failures.insert(file.path, failure)),
            None => ledger.saved.push(file),
        }
    }
}
