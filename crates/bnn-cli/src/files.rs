//! Output files that appear whole or not at all.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::error::{Blame, refuse};
use crate::interrupt;

/// A place where a file can be written, checked before the work starts.
pub struct OutputFile {
    path: PathBuf,
    /// A device or a named pipe, which is written in place: renaming over it would destroy it.
    is_stream: bool,
}

impl OutputFile {
    /// Checks that `path`, given with `flag`, can be written. Leaves nothing behind.
    pub fn check(flag: &str, path: &Path) -> Result<Self> {
        let existing = fs::metadata(path).ok();
        let ends_as_folder = path.to_string_lossy().ends_with(std::path::is_separator) || path.file_name().is_none();
        if ends_as_folder || existing.as_ref().is_some_and(fs::Metadata::is_dir) {
            refuse!("{flag} {}: this is a folder; name a file in it", path.display());
        }
        if existing.is_some_and(|metadata| !metadata.is_file()) {
            return Ok(Self { path: path.to_owned(), is_stream: true });
        }
        // Write through a symbolic link, not over it.
        let file = Self { path: fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()), is_stream: false };
        if !file.folder().is_dir() {
            refuse!(
                "{flag} {}: the folder {} does not exist; create it first",
                path.display(),
                file.folder().display()
            );
        }
        file.scratch().map_err(|error| error.kind()).blame(format!("{flag} {}: cannot write there", path.display()))?;
        Ok(file)
    }

    /// [`Self::check`] for a flag that may be left out.
    pub fn check_optional(flag: &str, path: Option<&Path>) -> Result<Option<Self>> {
        path.map(|path| Self::check(flag, path)).transpose()
    }

    /// Whether both name one file, however they were spelt.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let identity =
            |file: &Self| (fs::canonicalize(file.folder()).ok(), file.path.file_name().map(ToOwned::to_owned));
        !self.is_stream && identity(self) == identity(other)
    }

    /// Writes beside the destination, then renames, so that a failure leaves any earlier file as it was.
    pub fn write(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        interrupt::check()?;
        let fill = |file: &fs::File| {
            let mut writer = BufWriter::new(file);
            contents(&mut writer)?;
            writer.flush()
        };
        let written = if self.is_stream {
            fs::OpenOptions::new().write(true).open(&self.path).and_then(|file| fill(&file))
        } else {
            self.scratch().and_then(|scratch| {
                fill(scratch.as_file())?;
                scratch.as_file().sync_all()?;
                interrupt::check().map_err(io::Error::other)?;
                scratch.persist(&self.path)?;
                Ok(())
            })
        };
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn folder(&self) -> &Path {
        self.path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    fn scratch(&self) -> io::Result<NamedTempFile> {
        // An ordinary `open` follows the umask; tempfile's own would make the result private.
        let create = |path: &Path| fs::OpenOptions::new().write(true).create_new(true).open(path);
        tempfile::Builder::new().prefix(".bnn-").make_in(self.folder(), create)
    }
}

/// A folder for results, checked before the work starts and created only when there is something to put in it.
pub struct OutputFolder<'a> {
    flag: &'a str,
    path: &'a Path,
}

impl<'a> OutputFolder<'a> {
    /// Checks that files called `names` can be written in `path`, given with `flag`.
    pub fn check(flag: &'a str, path: &'a Path, names: &[&str]) -> Result<Self> {
        let nearest = path.ancestors().find(|folder| folder.symlink_metadata().is_ok()).unwrap_or(Path::new("."));
        if !nearest.is_dir() {
            refuse!("{flag} {}: {} is not a folder; name another", path.display(), nearest.display());
        }
        if nearest == path {
            names.iter().try_for_each(|name| OutputFile::check(flag, &path.join(name)).map(drop))?;
        } else {
            let probe = tempfile::tempdir_in(nearest).map_err(|error| error.kind());
            probe.blame(format!("{flag} {}: cannot create this folder", path.display()))?;
        }
        Ok(Self { flag, path })
    }

    /// Writes one file, whole or not at all.
    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        interrupt::check()?;
        fs::create_dir_all(self.path).with_context(|| format!("cannot create {}", self.path.display()))?;
        OutputFile::check(self.flag, &self.path.join(name))?.write(|file| file.write_all(text.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_keeps_the_old_file_and_leaves_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("k.npy");
        fs::write(&path, "old").unwrap();
        let failing = |writer: &mut dyn Write| writer.write_all(b"half").and(Err(io::ErrorKind::StorageFull.into()));
        assert!(OutputFile::check("--out", &path).unwrap().write(failing).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
