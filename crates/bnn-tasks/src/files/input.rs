//! Telling whether an output is among the files behind an argument.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use bnn_io::{Source, data, store};
use same_file::is_same_file;
use walkdir::WalkDir;

use super::place::Place;

/// The argument that names a certificate to read.
pub const CERTIFICATE: &str = "certificate";
/// A folder of pictures has them in itself, or in a subfolder for each class.
const PICTURE_DEPTH: usize = 2;
/// Enough of a file's start to tell a picture by.
const SIGNATURE_BYTES: u64 = 16;

/// Every path in a request. Outputs are among them: each is kept clear of what the other arguments name.
#[derive(Default)]
pub struct NamedPaths(pub(super) Vec<Input>);

impl NamedPaths {
    /// `FILE`, `FILE:KEY` or a folder. It need not exist: it may be a preset or a column.
    pub fn file(mut self, argument: &'static str, typed: Option<&Path>) -> Self {
        if let Some(path) = typed.map(data::file_of) {
            let kind = if path.is_dir() { Kind::Folder } else { Kind::File };
            self.0.push(Input { argument, path, kind });
        }
        self
    }

    pub fn source<'a, T: 'a>(self, argument: &'static str, source: impl Into<Option<&'a Source<T>>>) -> Self {
        self.file(argument, source.into().and_then(Source::path))
    }

    /// The folder of a tile store.
    pub fn store(mut self, folder: Option<&Path>) -> Self {
        self.0.extend(folder.map(|folder| Input { argument: "store", path: folder.to_owned(), kind: Kind::Store }));
        self
    }
}

/// A file or a folder that the run is given.
pub(super) struct Input {
    pub argument: &'static str,
    path: PathBuf,
    kind: Kind,
}

enum Kind {
    File,
    /// Only its pictures are read, so other files may be saved in it.
    Folder,
    /// Its files need not exist yet, and others may be saved beside them.
    Store,
}

impl Input {
    /// Whether `place` is this input or a part of it, by any spelling or link.
    pub(super) fn includes(&self, place: &Place) -> bool {
        let output = place.path();
        let is_output = |path: &Path| is_same_file(path, output).unwrap_or(false);
        let is_among = |walk: WalkDir| output.is_file() && regular_files(walk).any(|file| is_output(&file));
        let pictures = || WalkDir::new(&self.path).max_depth(PICTURE_DEPTH);
        match self.kind {
            Kind::File => is_among(WalkDir::new(&self.path)),
            // Without pictures, the folder only shares its name with a preset or a column.
            Kind::Folder if output.is_dir() => {
                is_output(&self.path) && regular_files(pictures()).any(|file| is_picture(&file))
            }
            Kind::Folder => output.is_file() && is_picture(output) && is_among(pictures()),
            Kind::Store if output.is_dir() => false,
            Kind::Store => store::own_paths(&self.path)
                .iter()
                .any(|own| Place::of(own).overlaps(place) || is_among(WalkDir::new(own))),
        }
    }

    /// What an output that it [includes](Self::includes) is, for a message.
    pub(super) fn describe(&self) -> String {
        let relation = match self.kind {
            Kind::File => "the same file as",
            Kind::Folder => "part of the input",
            Kind::Store => "part of the tile store",
        };
        // The shell has no flag for a certificate.
        let name =
            if self.argument == CERTIFICATE { "the certificate".into() } else { format!("⟦{}⟧", self.argument) };
        format!("{relation} {name} {}", self.path.display())
    }
}

/// Comparing files opens them, which would stall on a pipe.
fn regular_files(walk: WalkDir) -> impl Iterator<Item = PathBuf> {
    let entries = walk.follow_links(true).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path)
}

fn is_picture(file: &Path) -> bool {
    let mut start = Vec::new();
    let read = File::open(file).and_then(|file| file.take(SIGNATURE_BYTES).read_to_end(&mut start));
    read.is_ok() && data::is_picture(&start)
}
