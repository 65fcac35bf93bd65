//! Files that are still being written.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

/// Starts the name of a file that is still being written.
const SCRATCH_PREFIX: &str = ".bnn-";

/// A file in `folder` whose `bytes` have reached the disk. It is removed unless it is renamed.
pub fn synced_scratch(folder: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    fs::create_dir_all(folder)?;
    // An ordinary `open` follows the umask, so that a group can share a store.
    let create = |path: &Path| fs::OpenOptions::new().write(true).create_new(true).open(path);
    let mut scratch = tempfile::Builder::new().prefix(SCRATCH_PREFIX).rand_bytes(12).make_in(folder, create)?;
    scratch.as_file_mut().write_all(bytes)?;
    scratch.as_file().sync_all()?;
    Ok(scratch)
}

pub fn is_scratch(file: &fs::DirEntry) -> bool {
    file.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX)
}
