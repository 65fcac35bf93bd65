//! An opened file or folder, in any of the formats. A file's first bytes tell which.

use std::path::Path;

use super::element::Element;
use super::folder::Folder;
use super::table::{Expected, Table, Wanted};
use super::{Array, Format, bytes, idx, npy, npz, picture, tensors};
use crate::Host;
use crate::error::{Result, refuse};
use crate::text::quoted;

const FORMATS: &str = "expected .npy, .npz, IDX, safetensors, CSV or TSV, gzipped or not, or a folder of pictures";

/// Parts can be taken from it more than once.
pub enum Contents {
    Npy(Vec<u8>),
    Idx(Vec<u8>, Element),
    Archive(Vec<u8>),
    Tensors(Vec<u8>),
    Table(Table),
    Folder(Folder),
}

/// What a file is, going by its first bytes.
enum FileKind {
    Npy,
    Npz,
    Idx(Element),
    Tensors,
    Text,
}

impl FileKind {
    fn of(start: &[u8], name: &str) -> Result<Self> {
        let is_marked = encoding_rs::Encoding::for_bom(start).is_some();
        let is_binary = start.iter().take(1024).any(|byte| matches!(byte, 0..=8 | 14..=25));
        Ok(match start {
            [] => refuse!("{name}: the file is empty; {FORMATS}"),
            _ if start.starts_with(npy::MAGIC) || npy::MAGIC.starts_with(start) => Self::Npy,
            // Before those with shorter marks, which a header's length could imitate.
            _ if tensors::recognises(start) => Self::Tensors,
            [b'P', b'K', 3 | 5, ..] => Self::Npz,
            _ if picture::recognises(start) => {
                refuse!("{name}: this is one picture; name a folder that has a subfolder of pictures for each class")
            }
            _ => match idx::element(start) {
                Some(element) => Self::Idx(element),
                None if is_marked || !is_binary => Self::Text,
                None => refuse!(
                    "{name}: the format is unknown, or the file is damaged; {FORMATS}. Text in UTF-16 needs its \
                     byte-order mark"
                ),
            },
        })
    }
}

impl Contents {
    /// Opens a file or a folder. Errors start with its path.
    pub fn open(path: &Path, format: &Format, expected: Expected, host: &Host) -> Result<Self> {
        if path.is_dir() {
            return Folder::list(path, host).map(Self::Folder);
        }
        let name = path.display().to_string();
        let bytes = bytes::read(path, &name, host, |start| FileKind::of(start, &name).map(drop))?;
        Self::decode(bytes, &name, format, expected, host)
    }

    pub fn decode(bytes: Vec<u8>, name: &str, format: &Format, expected: Expected, host: &Host) -> Result<Self> {
        Ok(match FileKind::of(&bytes, name)? {
            FileKind::Npy => Self::Npy(bytes),
            FileKind::Idx(element) => Self::Idx(bytes, element),
            FileKind::Npz => Self::Archive(bytes),
            FileKind::Tensors => Self::Tensors(bytes),
            FileKind::Text => Self::Table(Table::parse(&bytes::text(&bytes), name, format, expected, host)?),
        })
    }

    pub fn table(&self) -> Option<&Table> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// Whether `typed`, which is no file, is more likely a part of this one than a mistyped path.
    pub fn has_part_like(&self, typed: &str) -> bool {
        let is_bare = !typed.contains(['.', '/', '\\']);
        match self {
            Self::Table(table) => is_bare || table.has_columns(typed),
            Self::Archive(_) | Self::Tensors(_) => is_bare,
            Self::Npy(_) | Self::Idx(..) | Self::Folder(_) => false,
        }
    }

    /// The array called `key`, or the only one.
    pub fn part(&self, name: &str, key: Option<&str>, wanted: Wanted, format: &Format, host: &Host) -> Result<Array> {
        match (self, key) {
            (Self::Archive(bytes), _) => npz::read(bytes, key, name, host),
            (Self::Tensors(bytes), _) => tensors::read(bytes, key, name, host),
            (Self::Table(table), _) => table.select(key, wanted),
            (_, Some(key)) => refuse!("{name} has no named parts; leave out {}", quoted(&format!(":{key}"))),
            (Self::Npy(bytes), None) => npy::read(bytes, name, host),
            (Self::Idx(bytes, element), None) => idx::read(bytes, *element, name, host),
            (Self::Folder(folder), None) if matches!(wanted, Wanted::Answers) => folder.labels(),
            (Self::Folder(folder), None) => folder.pictures(format.resize),
        }
    }
}
