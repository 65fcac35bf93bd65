//! Arrays of finite numbers, whatever file they came from.

use std::collections::BTreeSet;

use unicode_normalization::UnicodeNormalization;

use super::Channels;
use crate::error::{Result, refuse};
use crate::text::{quoted, shape_text};

/// NumPy's own limit.
pub const MOST_AXES: usize = 64;

/// A non-empty array of finite numbers that remembers its file, for messages.
#[derive(Clone, Debug)]
pub struct Array {
    /// How messages refer to it.
    pub(crate) name: String,
    /// The size of each axis.
    pub(crate) shape: Vec<usize>,
    /// Row-major.
    pub(crate) values: Vec<f64>,
    /// For an array of words: the distinct ones, sorted. Each value is then a place in this list.
    pub(crate) words: Vec<String>,
    /// Where the channel axis is, if the file or a flag says.
    pub(crate) channels: Option<Channels>,
    pub(crate) origin: Origin,
}

/// What an array's rows were in the user's files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Origin {
    /// The first axis of a stored array.
    Array,
    /// Lines of a table.
    Table {
        /// Each row's line, from 1.
        lines: Vec<usize>,
        /// The names in the header, if there is one.
        columns: Vec<String>,
    },
    /// Rows of a table in memory, which has these names for its columns.
    Frame(Vec<String>),
    /// Pictures, by their paths within a folder.
    Pictures(Vec<String>),
}

impl Origin {
    /// The names of a table's columns, if it has any.
    pub fn columns(&self) -> &[String] {
        match self {
            Self::Table { columns, .. } | Self::Frame(columns) => columns,
            Self::Array | Self::Pictures(_) => &[],
        }
    }

    /// Where the user finds this row.
    pub fn describe(&self, row: usize) -> String {
        match self {
            Self::Array | Self::Frame(_) => format!("row {row}"),
            Self::Table { lines, .. } => format!("line {}", lines[row]),
            Self::Pictures(files) => files[row].clone(),
        }
    }
}

impl Array {
    /// From row-major `values`. Refuses an empty array, a NaN and an infinity, in a message that starts with `name`.
    pub fn new(name: &str, shape: Vec<usize>, values: Vec<f64>) -> Result<Self> {
        Self::with_origin(name, shape, values, Origin::Array)
    }

    /// The same for a table, which has a value in each row for each of its `columns`. Later tables of inputs are
    /// matched to the first by these names.
    pub fn of_frame(name: &str, columns: Vec<String>, values: Vec<f64>) -> Result<Self> {
        let shape = vec![values.len() / columns.len().max(1), columns.len()];
        Self::with_origin(name, shape, values, Origin::Frame(columns))
    }

    fn with_origin(name: &str, shape: Vec<usize>, values: Vec<f64>, origin: Origin) -> Result<Self> {
        let array = Self { name: name.into(), shape, values, words: Vec::new(), channels: None, origin };
        if array.values.is_empty() {
            refuse!("{name}: shape {} is empty; expected at least one row of values", shape_text(&array.shape));
        }
        let count = array.shape.iter().try_fold(1_usize, |count, &size| count.checked_mul(size));
        if count != Some(array.values.len()) {
            refuse!("{name}: {} values do not fill shape {}", array.values.len(), shape_text(&array.shape));
        }
        if let Some(index) = array.values.iter().position(|value| !value.is_finite()) {
            let (place, value) = (array.place(index), array.values[index]);
            refuse!("{place} is {value}; every value must be finite, so drop or fill in that row");
        }
        Ok(array)
    }

    /// An array that has one of `cells` for each value.
    pub fn of_words(name: &str, shape: Vec<usize>, cells: &[impl AsRef<str>]) -> Result<Self> {
        // An accent can be one character or two, and macOS names its folders with two.
        let cells: Vec<String> = cells.iter().map(|cell| cell.as_ref().nfc().collect()).collect();
        let words: Vec<String> = cells.iter().collect::<BTreeSet<_>>().into_iter().cloned().collect();
        let values = cells.iter().map(|cell| words.partition_point(|word| word < cell) as f64).collect();
        Ok(Self { words, ..Self::new(name, shape, values)? })
    }

    /// How messages refer to it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Row-major. In an array of words, each is a place in [`Self::words`].
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The distinct words, sorted. Empty for an array of numbers.
    pub fn words(&self) -> &[String] {
        &self.words
    }

    /// What its rows were in the user's files.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The same values with two axes: the first, and all the others together.
    pub fn into_matrix(self) -> Self {
        Self { shape: vec![self.rows(), self.values.len() / self.rows()], ..self }
    }

    /// Refuses an array of words. `fix` says what to do about them.
    pub(crate) fn require_numbers(&self, fix: &str) -> Result<()> {
        if !self.words.is_empty() {
            refuse!("{} is {}, and a number is needed; {fix}", self.place(0), quoted(self.word(0)));
        }
        Ok(())
    }

    /// The value at row-major `index`, in an array of words.
    pub(crate) fn word(&self, index: usize) -> &str {
        &self.words[self.values[index] as usize]
    }

    /// The length of the first axis.
    pub fn rows(&self) -> usize {
        self.shape.first().copied().unwrap_or(1)
    }

    /// The names of a table's columns, if it has any.
    pub fn columns(&self) -> &[String] {
        self.origin.columns()
    }

    /// The paths of a folder's pictures, if it came from one.
    pub fn pictures(&self) -> &[String] {
        if let Origin::Pictures(files) = &self.origin { files } else { &[] }
    }

    /// Where the user finds the value at row-major `index`, as in `x.npy: entry [3, 0, 2]`.
    pub(crate) fn place(&self, mut index: usize) -> String {
        let each = self.values.len() / self.rows();
        let (name, row) = (&self.name, index / each);
        match &self.origin {
            Origin::Table { lines, columns } => {
                let column = columns.get(index % each).map(|column| format!(", column {}", quoted(column)));
                format!("{name}: line {}{}", lines[row], column.unwrap_or_default())
            }
            Origin::Frame(columns) => format!("{name}: row {row} (from 0), column {}", quoted(&columns[index % each])),
            Origin::Pictures(files) => format!("{name}: the label of {}", quoted(&files[row])),
            Origin::Array => {
                let mut along = vec![0; self.shape.len()];
                for (along, size) in along.iter_mut().zip(&self.shape).rev() {
                    (*along, index) = (index % size, index / size);
                }
                format!("{name}: entry {along:?}")
            }
        }
    }
}
