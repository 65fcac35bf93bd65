//! Arrays of finite numbers, whatever file they came from.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::Result;

use super::{idx, npy};
use crate::error::{Blame, refuse};
use crate::memory;

/// A non-empty array of finite numbers that remembers its file, for messages.
#[derive(Clone, Debug)]
pub struct Array {
    /// How messages refer to it.
    pub name: String,
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// Row-major.
    pub values: Vec<f64>,
}

impl Array {
    /// Reads a file, telling its format from its first bytes. Every command's data come through here.
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let file = File::open(path).blame(format!("{name}: cannot open it"))?;
        let metadata = file.metadata().blame(&name)?;
        if metadata.is_dir() {
            refuse!("{name}: this is a folder; expected a .npy or IDX file");
        }
        let mut reader = BufReader::new(file);
        if metadata.is_file() {
            return Self::decode(reader, metadata.len(), name);
        }
        // A pipe has no length until it has been read.
        Self::check_format(&mut reader, &name)?;
        let mut bytes = Vec::new();
        reader.take((memory::available() / 4.0) as u64).read_to_end(&mut bytes).blame(&name)?;
        Self::decode(&bytes[..], bytes.len() as u64, name)
    }

    /// Decodes the `length` bytes of a file.
    pub fn decode(mut reader: impl BufRead, length: u64, name: String) -> Result<Self> {
        Self::check_format(&mut reader, &name)?;
        let is_idx = idx::recognises(reader.fill_buf().blame(&name)?);
        let (shape, values) =
            if is_idx { idx::read(reader, length, &name)? } else { npy::read(reader, length, &name)? };
        let array = Self { name, shape, values };
        if array.values.is_empty() {
            refuse!("{}: shape {} is empty; expected at least one row of values", array.name, shape_text(&array.shape));
        }
        if let Some(index) = array.values.iter().position(|value| !value.is_finite()) {
            let (place, value) = (array.place(index), array.values[index]);
            refuse!("{place} is {value}; every value must be finite, so drop or fill in that row");
        }
        Ok(array)
    }

    fn check_format(reader: &mut impl BufRead, name: &str) -> Result<()> {
        match reader.fill_buf().blame(name)? {
            [] => refuse!("{name}: the file is empty; expected an array saved with numpy.save"),
            start if start.starts_with(npy::MAGIC) || npy::MAGIC.starts_with(start) => Ok(()),
            start if idx::recognises(start) => Ok(()),
            _ => refuse!("{name}: not a .npy file, nor an IDX file; save the array with numpy.save"),
        }
    }

    /// The length of the first axis.
    pub fn rows(&self) -> usize {
        self.shape.first().copied().unwrap_or(1)
    }

    /// The file and the NumPy index of the value at row-major `index`, as in `x.npy: entry [3, 0, 2]`.
    pub fn place(&self, mut index: usize) -> String {
        let mut along = vec![0; self.shape.len()];
        for (along, size) in along.iter_mut().zip(&self.shape).rev() {
            (*along, index) = (index % size, index / size);
        }
        format!("{}: entry {along:?}", self.name)
    }
}

/// A shape as NumPy prints it.
pub fn shape_text(shape: &[usize]) -> String {
    match shape {
        [size] => format!("({size},)"),
        _ => format!("({})", shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ")),
    }
}
