//! Output files that appear whole or not at all.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use same_file::Handle;
use tempfile::NamedTempFile;

use super::Files;
use crate::error::{Blame, refuse};
use crate::interrupt;

/// A place where a file can be written, checked before the work starts.
pub struct OutputFile<'a> {
    files: &'a Files,
    path: PathBuf,
    /// A device or a named pipe, which is written in place: renaming over it would destroy it.
    is_stream: bool,
}

impl<'a> OutputFile<'a> {
    /// Checks that `path`, given with `flag`, can be written, and is none of the run's other `files`. Leaves nothing
    /// behind.
    pub fn check(flag: &str, path: &Path, files: &'a Files) -> Result<Self> {
        let existing = fs::metadata(path).ok();
        let ends_as_folder = path.to_string_lossy().ends_with(std::path::is_separator) || path.file_name().is_none();
        if ends_as_folder || existing.as_ref().is_some_and(fs::Metadata::is_dir) {
            refuse!("{flag} {}: this is a folder; name a file in it", path.display());
        }
        if existing.is_some_and(|metadata| !metadata.is_file()) {
            return Ok(Self { files, path: path.to_owned(), is_stream: true });
        }
        files.claim(flag, path)?;
        // Write through a symbolic link, not over it.
        let file = Self { files, path: fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()), is_stream: false };
        if !file.folder().is_dir() {
            refuse!(
                "{flag} {}: the folder {} does not exist; create it first",
                path.display(),
                file.folder().display()
            );
        }
        let _hold = files.hold_exit();
        file.scratch().map_err(|error| error.kind()).blame(format!("{flag} {}: cannot write there", path.display()))?;
        Ok(file)
    }

    /// [`Self::check`] for a flag that may be left out.
    pub fn check_optional(flag: &str, path: Option<&Path>, files: &'a Files) -> Result<Option<Self>> {
        path.map(|path| Self::check(flag, path, files)).transpose()
    }

    /// Saves the file, and returns whether that worked. Only an interrupt is an error: after any other failure the
    /// command goes on to print its result, and the run ends with [`Files::failures`] and exit status 1.
    pub fn write(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<bool> {
        interrupt::check()?;
        let written = self.attempt(contents, || interrupt::check().map_err(io::Error::other));
        if written.is_err() {
            interrupt::check()?;
        }
        Ok(self.settle(written))
    }

    /// Writes beside the destination, then renames, so that a failure leaves any earlier file as it was.
    fn attempt(
        &self,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
        may_go_on: fn() -> io::Result<()>,
    ) -> io::Result<()> {
        let fill = |file: &fs::File| {
            let mut writer = BufWriter::new(Stoppable { file, may_go_on });
            contents(&mut writer)?;
            writer.flush()
        };
        if self.is_stream {
            let stream = Handle::from_file(fs::OpenOptions::new().write(true).open(&self.path)?)?;
            return match fill(stream.as_file()) {
                // A reader of stdout that has seen enough, such as `head`, is no failure.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe && Handle::stdout()? == stream => Ok(()),
                written => written,
            };
        }
        let _hold = self.files.hold_exit();
        let scratch = self.scratch()?;
        fill(scratch.as_file())?;
        scratch.as_file().sync_all()?;
        may_go_on()?;
        scratch.persist(&self.path)?;
        Ok(())
    }

    fn settle(&self, written: io::Result<()>) -> bool {
        let failure = written.err().map(|error| format!("cannot write {}: {error}", self.path.display()));
        let is_saved = failure.is_none();
        self.files.record(&self.path, failure);
        is_saved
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

/// Asks before each block, so that a long write can be given up.
struct Stoppable<'a> {
    file: &'a fs::File,
    may_go_on: fn() -> io::Result<()>,
}

impl Write for Stoppable<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.may_go_on)()?;
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// A folder for a few short texts, checked before the work starts and created only when there is something to put in it.
pub struct OutputFolder<'a> {
    path: &'a Path,
    contents: Vec<NamedFile<'a>>,
}

struct NamedFile<'a> {
    name: &'static str,
    file: OutputFile<'a>,
}

impl<'a> OutputFolder<'a> {
    /// Checks that files called `names` can be written in `path`, given with `flag`, as [`OutputFile::check`] does.
    pub fn check(flag: &str, path: &'a Path, names: &[&'static str], files: &'a Files) -> Result<Self> {
        let nearest = path.ancestors().find(|folder| folder.symlink_metadata().is_ok()).unwrap_or(Path::new("."));
        if !nearest.is_dir() {
            refuse!("{flag} {}: {} is not a folder; name another", path.display(), nearest.display());
        }
        let exists = nearest == path;
        files.refuse_input(flag, path)?;
        if !exists {
            let _hold = files.hold_exit();
            let probe = tempfile::tempdir_in(nearest).map_err(|error| error.kind());
            probe.blame(format!("{flag} {}: cannot create this folder", path.display()))?;
        }
        let named = |&name: &&'static str| {
            let path = path.join(name);
            let file = if exists {
                OutputFile::check(flag, &path, files)?
            } else {
                files.claim(flag, &path)?;
                OutputFile { files, path, is_stream: false }
            };
            Ok(NamedFile { name, file })
        };
        Ok(Self { path, contents: names.iter().map(named).collect::<Result<_>>()? })
    }

    /// The path of a file in it, as the user spelt the folder.
    pub fn path_of(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Whether a second write replaces the first, which it does not in a pipe.
    pub fn can_rewrite(&self) -> bool {
        self.contents.iter().all(|named| !named.file.is_stream)
    }

    /// Saves one of the files that were checked, and returns whether that worked, as [`OutputFile::write`] does. An
    /// interrupt does not stop it, since the texts are short and belong together.
    pub fn write(&self, name: &str, text: &str) -> bool {
        let named = self.contents.iter().find(|named| named.name == name).expect("the name was checked");
        let contents = |writer: &mut dyn Write| writer.write_all(text.as_bytes());
        named.file.settle(fs::create_dir_all(self.path).and_then(|()| named.file.attempt(contents, || Ok(()))))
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
        let files = Files::default();
        let failing = |writer: &mut dyn Write| writer.write_all(b"half").and(Err(io::ErrorKind::StorageFull.into()));
        assert!(!OutputFile::check("--out", &path, &files).unwrap().write(failing).unwrap());
        assert_eq!(files.failures().len(), 1);
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
