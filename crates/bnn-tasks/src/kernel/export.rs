//! Writing a kernel as a `.npy` file.

use std::io::{self, Write};
use std::ops::Range;

use bnn_io::Result;
use bnn_io::data::npy;
use cnn_arch::{Cancelled, Monitor};
use faer::MatRef;
use gp_kernel::{KernelError, Precision, TileSource, Tiling};

use super::Entries;
use crate::files::OutputFile;

/// The entries of one band of rows: 64 MiB.
const BAND_ENTRIES: usize = 8 << 20;

/// Returns whether the file was saved, as [`from_tiles`] does.
pub fn from_entries(out: &OutputFile, shape: [usize; 2], entries: &Entries) -> Result<bool> {
    match entries {
        Entries::F32(values) => out.write_npy(&shape, values.iter().copied()),
        Entries::F64(values) => out.write_npy(&shape, values.iter().copied()),
    }
}

/// Holds one band of rows at a time, and asks for a tile once for each band that it touches.
pub fn from_tiles(
    out: &OutputFile,
    source: &dyn TileSource,
    precision: Precision,
    monitor: &dyn Monitor,
) -> Result<bool> {
    let (shape, step) = (source.tiling().shape(), band_rows(source.tiling()));
    out.write_shaped(Some(&[shape.0, shape.1]), |file| {
        let mut failure = None;
        let bands = (0..shape.0).step_by(step).map_while(|start| {
            let monitor = Stationary { monitor, done: start as u64, total: shape.0 as u64 };
            band(source, start..shape.0.min(start + step), &monitor).map_err(|error| failure = Some(error)).ok()
        });
        let written = write(file, shape, bands.flatten(), precision);
        failure.map_or(written, |error| Err(io::Error::other(error)))
    })
}

/// The rows that [`from_tiles`] holds at once.
pub fn band_rows(tiling: Tiling) -> usize {
    let (rows, columns) = tiling.shape();
    let most = (BAND_ENTRIES / columns.max(1)).min(rows).max(1);
    // Ending on a tile's edge saves reading it twice.
    if most < rows && most > tiling.side() { most - most % tiling.side() } else { most }
}

/// These rows of the whole matrix, row-major.
fn band(source: &dyn TileSource, rows: Range<usize>, monitor: &dyn Monitor) -> Result<Vec<f64>, KernelError> {
    let tiling = source.tiling();
    let ((row_inputs, column_inputs), width) = (tiling.inputs(), tiling.shape().1);
    // Where a tile's rows or columns lie in the whole matrix.
    let spread = |inputs: Range<usize>, count: usize| {
        (0..tiling.sites()).flat_map(move |site| inputs.clone().map(move |input| site * count + input))
    };
    let mut is_wanted = vec![false; row_inputs.div_ceil(tiling.side())];
    rows.clone().for_each(|row| is_wanted[row % row_inputs / tiling.side()] = true);

    let mut entries = vec![0.0; rows.len() * width];
    let mut copy = |values: MatRef<f64>, down: Range<usize>, across: Range<usize>| {
        let columns: Vec<usize> = spread(across, column_inputs).collect();
        for (i, row) in spread(down, row_inputs).enumerate().filter(|(_, row)| rows.contains(row)) {
            let line = &mut entries[(row - rows.start) * width..][..width];
            columns.iter().zip(values.row(i).iter()).for_each(|(&column, &value)| line[column] = value);
        }
    };
    for tile in 0..tiling.count() {
        let (down, across) = tiling.ranges(tile);
        let is_mirrored = tiling.is_symmetric() && down != across && is_wanted[across.start / tiling.side()];
        if is_mirrored || is_wanted[down.start / tiling.side()] {
            let values = source.tile(tile, monitor)?.values;
            copy(values.as_ref(), down.clone(), across.clone());
            if is_mirrored {
                copy(values.transpose(), across, down);
            }
        }
    }
    Ok(entries)
}

fn write(
    file: &mut dyn Write,
    (rows, columns): (usize, usize),
    entries: impl Iterator<Item = f64>,
    precision: Precision,
) -> io::Result<()> {
    match precision {
        Precision::F32 => npy::write(file, &[rows, columns], entries.map(|entry| entry as f32)),
        _ => npy::write(file, &[rows, columns], entries),
    }
}

/// Reports the rows written so far, whatever a tile says of itself.
struct Stationary<'a> {
    monitor: &'a dyn Monitor,
    done: u64,
    total: u64,
}

impl Monitor for Stationary<'_> {
    fn progress(&self, _task: &str, _done: u64, _total: u64) -> Result<(), Cancelled> {
        self.monitor.progress("saving", self.done, self.total)
    }
}

#[cfg(test)]
mod tests {
    use cnn_arch::{Architecture, Inputs, Silent};
    use gp_kernel::{Kernel, KernelOptions, assemble};

    use super::*;

    #[test]
    fn bands_of_any_height_make_up_the_matrix() {
        let arch = Architecture::preset("pooled-1d").unwrap();
        let kernel = Kernel::new(&arch, KernelOptions::default()).unwrap();
        let inputs = Inputs::new(arch.input(), (0..7 * 16).map(|i| f64::from(i * i).sin()).collect()).unwrap();
        for columns in [None, Some(&inputs.select(1..6))] {
            let tiles = kernel.tiles(&inputs, columns).unwrap().with_side(3);
            let whole = assemble::<f64>(&tiles, &Silent).unwrap().values;
            let expected: Vec<f64> = whole.row_iter().flat_map(|row| row.iter().copied()).collect();
            for step in [1, 3, 5, 9, 100] {
                let band = |start| band(&tiles, start..whole.nrows().min(start + step), &Silent).unwrap();
                assert_eq!((0..whole.nrows()).step_by(step).flat_map(band).collect::<Vec<_>>(), expected);
            }
        }
    }
}
