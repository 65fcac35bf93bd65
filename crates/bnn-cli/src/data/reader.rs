//! From what the user typed, `FILE` or `FILE:KEY`, to an array. A file's first bytes tell its format.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cnn_arch::Shape;

use super::array::{advice, listed, quoted};
use super::element::Element;
use super::folder::Folder;
use super::format::Header;
use super::pairing::{answers_by_name, paired};
use super::reading::{ColumnNumbers, Reading};
use super::table::{Expected, Table, Wanted};
use super::{Array, FormatArgs, bytes, idx, npy, npz, picture, tensors};
use crate::error::refuse;

const FORMATS: &str = "expected .npy, .npz, IDX, safetensors, CSV or TSV, gzipped or not, or a folder of pictures";

/// Reads one command's data.
pub struct Reader {
    format: FormatArgs,
    /// The names of the first inputs' columns. Later tables of inputs are matched to them.
    columns: Vec<String>,
    /// The columns that were picked from the last table of inputs, if names do not find them again.
    picked: Option<ColumnNumbers>,
    /// The same for the inputs of a certificate.
    certified: Option<ColumnNumbers>,
    /// Whether `--header yes` comes from a certificate, and so was not said of the files at hand.
    assumes_header: bool,
    /// The same for `--separator`.
    assumes_separator: bool,
}

/// A file or a folder, and the part of it that was named.
struct Source {
    path: PathBuf,
    key: Option<String>,
}

/// An opened source, from which parts can be taken.
pub(super) enum Contents {
    Npy(Vec<u8>),
    Idx(Vec<u8>, Element),
    Archive(Vec<u8>),
    Tensors(Vec<u8>),
    Table(Table),
    Folder(Folder),
}

impl Reader {
    pub fn new(format: &FormatArgs) -> Self {
        Self {
            format: format.clone(),
            columns: Vec::new(),
            picked: None,
            certified: None,
            assumes_header: false,
            assumes_separator: false,
        }
    }

    /// A reader that goes on from the inputs of a certificate, which had these `columns`.
    pub fn like_certified(flags: &FormatArgs, columns: &[String], reading: &Reading) -> Self {
        let format = reading.under(flags);
        Self {
            assumes_header: flags.header.is_none() && format.header == Some(Header::Yes),
            assumes_separator: flags.separator.is_none() && format.separator.is_some(),
            format,
            columns: columns.to_vec(),
            picked: None,
            certified: reading.column_numbers.clone(),
        }
    }

    /// How the last inputs, `x`, were read for a network that takes this `shape`.
    pub fn reading(&self, x: &Array, shape: &Shape) -> Reading {
        Reading::new(&self.format, self.picked.clone(), x, shape)
    }

    /// Numbers that are neither inputs nor their answers, such as a kernel. `rows` are expected.
    pub fn array(&self, typed: &Path, rows: usize) -> Result<Array> {
        let source = Source::find(typed);
        let array = source.open(&self.format, Expected::rows(rows))?.take(&source, Wanted::Numbers, &self.format)?;
        array.require_numbers("save numbers").map(|()| array)
    }

    /// Inputs alone.
    pub fn inputs(&mut self, x: &Path) -> Result<Array> {
        let x = Source::find(x);
        self.take_inputs(&self.open_inputs(&x)?, &x, None)
    }

    /// Inputs, and their labels or targets. `y` may be the name of a column or an array in the file of `x`.
    /// Columns that hold the answers are never among the inputs.
    pub fn examples(&mut self, x: &Path, y: &Path) -> Result<(Array, Array)> {
        let (x, mut answers) = (Source::find(x), Source::find(y));
        let contents = self.open_inputs(&x)?;
        // A column `target` must not lose to Cargo's folder of that name.
        let is_column = y.is_dir() && contents.table().is_some_and(|table| table.has_columns(&y.to_string_lossy()));
        if is_column || !answers.path.exists() && contents.has_part_like(&y.to_string_lossy()) {
            answers = Source { path: x.path.clone(), key: Some(y.to_string_lossy().into()) };
        }
        if answers.identity() != x.identity() {
            let inputs = self.take_inputs(&contents, &x, None)?;
            let index = contents.table().and_then(Table::index);
            drop(contents);
            let expected =
                Expected { rows: Some(inputs.rows()), names: !inputs.pictures().is_empty(), ..Expected::default() };
            let contents = answers.open(&self.format, expected)?;
            if let Some(table) = contents.table().filter(|_| expected.names)
                && let Some(y) = answers_by_name(&inputs, table, answers.key.as_deref())?
            {
                return Ok((inputs, y));
            }
            let y = paired(&inputs, index, contents.take(&answers, Wanted::Answers, &self.format)?, contents.table())?;
            return Ok((inputs, y));
        }
        if contents.table().is_some() && answers.key.is_none() {
            let name = answers.name();
            refuse!("{name} holds both the inputs and the answers; name the answers' column, as in {name}:COLUMN");
        }
        let y = contents.take(&answers, Wanted::Answers, &self.format)?;
        Ok((self.take_inputs(&contents, &x, answers.key.as_deref())?, y))
    }

    /// [`Self::examples`], where the answers may be left out.
    pub fn inputs_and(&mut self, x: &Path, y: Option<&Path>) -> Result<(Array, Option<Array>)> {
        match y {
            Some(y) => self.examples(x, y).map(|(x, y)| (x, Some(y))),
            None => Ok((self.inputs(x)?, None)),
        }
    }

    fn open_inputs(&self, x: &Source) -> Result<Contents> {
        x.open(&self.format, Expected { assumes_separator: self.assumes_separator, ..Expected::default() })
    }

    fn take_inputs(&mut self, contents: &Contents, x: &Source, answers: Option<&str>) -> Result<Array> {
        let mut array = match contents.table() {
            Some(table) => self.table_inputs(table, x.key.as_deref(), answers)?,
            None => contents.take(x, Wanted::Inputs { like: &self.columns, answers }, &self.format)?,
        };
        array.require_numbers("only labels may be words")?;
        array.channels = array.channels.or(self.format.channels());
        if self.columns.is_empty() {
            self.columns = array.columns().to_vec();
        }
        Ok(array)
    }

    fn table_inputs(&mut self, table: &Table, key: Option<&str>, answers: Option<&str>) -> Result<Array> {
        if self.assumes_header {
            table.check_assumed_header(&self.columns)?;
        }
        let wanted = Wanted::Inputs { like: &self.columns, answers };
        let certified = self.certified.as_ref().filter(|_| key.is_none());
        let columns = match certified.map(|numbers| table.columns_numbered(numbers)).transpose()?.flatten() {
            Some(columns) => columns,
            None => table.chosen(key, wanted)?,
        };
        self.picked = key.and_then(|_| table.numbers_of(&columns));
        table.array(&columns, wanted)
    }
}

/// The file or folder behind what the user `typed`, without its key.
pub fn file_of(typed: &Path) -> PathBuf {
    Source::find(typed).path
}

impl Source {
    /// The longest start of `typed` that exists is the file, so both names and keys may hold colons.
    fn find(typed: &Path) -> Self {
        let text = typed.to_str().filter(|_| !typed.exists()).unwrap_or_default();
        let mut splits = text.rmatch_indices(':').map(|(at, _)| (Path::new(&text[..at]), &text[at + 1..]));
        match splits.find(|(path, _)| path.exists()) {
            Some((path, key)) => Self { path: path.into(), key: Some(key.into()) },
            None => Self { path: typed.into(), key: None },
        }
    }

    fn name(&self) -> String {
        self.path.display().to_string()
    }

    fn identity(&self) -> PathBuf {
        fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone())
    }

    fn open(&self, format: &FormatArgs, expected: Expected) -> Result<Contents> {
        let name = self.name();
        if self.path.is_dir() {
            return Folder::list(&self.path).map(Contents::Folder);
        }
        let bytes = bytes::read(&self.path, &name, |start| Format::of(start, &name).map(drop))?;
        Contents::decode(bytes, &name, format, expected)
    }
}

enum Format {
    Npy,
    Npz,
    Idx(Element),
    Tensors,
    Text,
}

impl Format {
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
    pub(super) fn decode(bytes: Vec<u8>, name: &str, format: &FormatArgs, expected: Expected) -> Result<Self> {
        Ok(match Format::of(&bytes, name)? {
            Format::Npy => Self::Npy(bytes),
            Format::Idx(element) => Self::Idx(bytes, element),
            Format::Npz => Self::Archive(bytes),
            Format::Tensors => Self::Tensors(bytes),
            Format::Text => Self::Table(Table::parse(&bytes::text(&bytes), name, format, expected)?),
        })
    }

    fn table(&self) -> Option<&Table> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// Whether `typed`, which is no file, is more likely a part of this one than a mistyped path.
    fn has_part_like(&self, typed: &str) -> bool {
        let is_bare = !typed.contains(['.', '/', '\\']);
        match self {
            Self::Table(table) => is_bare || table.has_columns(typed),
            Self::Archive(_) | Self::Tensors(_) => is_bare,
            Self::Npy(_) | Self::Idx(..) | Self::Folder(_) => false,
        }
    }

    fn take(&self, source: &Source, wanted: Wanted, format: &FormatArgs) -> Result<Array> {
        self.part(&source.name(), source.key.as_deref(), wanted, format)
    }

    pub(super) fn part(&self, name: &str, key: Option<&str>, wanted: Wanted, format: &FormatArgs) -> Result<Array> {
        match (self, key) {
            (Self::Archive(bytes), _) => npz::read(bytes, key, name),
            (Self::Tensors(bytes), _) => tensors::read(bytes, key, name),
            (Self::Table(table), _) => table.select(key, wanted),
            (_, Some(key)) => refuse!("{name} has no named parts; leave out {}", quoted(&format!(":{key}"))),
            (Self::Npy(bytes), None) => npy::read(bytes, name),
            (Self::Idx(bytes, element), None) => idx::read(bytes, *element, name),
            (Self::Folder(folder), None) if matches!(wanted, Wanted::Answers) => folder.labels(),
            (Self::Folder(folder), None) => folder.pictures(format.resize),
        }
    }
}

/// The one of a file's `keys` that the user asked for, or the only one.
pub(super) fn choose_key(asked: Option<&str>, mut keys: Vec<&str>, name: &str) -> Result<String> {
    keys.sort_unstable();
    match (asked, &keys[..]) {
        (_, []) => refuse!("{name}: the file holds no array; save it again"),
        (Some(key), _) if keys.contains(&key) => Ok(key.into()),
        (Some(key), _) => refuse!("{name} has no array {}; {}", quoted(key), advice(key, &keys)),
        (None, [only]) => Ok((*only).into()),
        (None, _) => refuse!("{name} holds several arrays: {}; name one, as in {name}:KEY", listed(&keys)),
    }
}
