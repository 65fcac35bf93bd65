//! Keeping a user's text as text in a batch script.

use std::ffi::OsStr;

use bnn_io::Result;
use bnn_io::wording::refuse;

/// One word of a shell command.
pub fn for_shell(word: impl AsRef<OsStr>) -> Result<String> {
    let word = one_line(word.as_ref())?;
    Ok(if is_plain(word) { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) })
}

/// The value of an `#SBATCH` option. `sbatch` reads these itself: it knows quotes and backslashes, and no `$`.
pub fn for_sbatch(value: impl AsRef<OsStr>) -> Result<String> {
    let value = one_line(value.as_ref())?;
    Ok(if is_plain(value) { value.into() } else { format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"")) })
}

/// A folder as the start of one of Slurm's file name patterns.
pub fn for_pattern(folder: impl AsRef<OsStr>) -> Result<String> {
    let folder = one_line(folder.as_ref())?;
    if folder.contains('\\') {
        refuse!("{folder}: Slurm cannot keep logs in a path with a backslash; name another folder with ⟦scripts⟧");
    }
    Ok(folder.replace('%', "%%"))
}

fn one_line(text: &OsStr) -> Result<&str> {
    match text.to_str() {
        Some(text) if !text.contains(char::is_control) => Ok(text),
        _ => refuse!("{text:?} cannot go in a batch script; use UTF-8 with no line break or other control character"),
    }
}

fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:,=+%".contains(c))
}
