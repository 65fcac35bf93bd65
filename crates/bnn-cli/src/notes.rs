//! How the user's files were read, wherever that took a choice.
//!
//! A note goes to stderr at once, since it may explain an error that follows. It is kept for the JSON and the report.

use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

static NOTES: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Tells the user, once.
pub fn add(note: String) {
    let mut notes = NOTES.lock().unwrap_or_else(PoisonError::into_inner);
    if !notes.contains(&note) {
        // A closed stderr must not cost the result, and unit tests make hundreds of notes.
        let _ = (!cfg!(test)).then(|| writeln!(io::stderr(), "note: {note}"));
        notes.push(note);
    }
}

/// Every note so far.
pub fn all() -> Vec<String> {
    NOTES.lock().unwrap_or_else(PoisonError::into_inner).clone()
}
