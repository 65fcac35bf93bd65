//! NumPy's `.npz` format: a zip archive of `.npy` files.

use std::io::{self, Cursor, Write};

use zip::write::FileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use super::npy;

/// Writes each array, given as its name, shape and row-major values. `comment` is the archive's own, which
/// `numpy.load` does not list among the arrays.
pub fn write(writer: &mut dyn Write, arrays: &[(&str, &[usize], &[f64])], comment: &str) -> io::Result<()> {
    // The zip writer seeks, which a pipe cannot.
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    archive.set_comment(comment);
    for &(name, shape, values) in arrays {
        // A fixed date, so that one seed gives the same bytes.
        let options = FileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .last_modified_time(DateTime::default())
            .large_file(size_of_val(values) > i32::MAX as usize);
        archive.start_file(format!("{name}.npy"), options)?;
        npy::write(&mut archive, shape, values.iter().copied())?;
    }
    writer.write_all(archive.finish()?.get_ref())
}
