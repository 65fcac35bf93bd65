//! The IDX format of MNIST and its relatives, gzipped or not: two zero bytes, a type, a count of axes, their sizes,
//! then the values in row-major order, all big-endian.

use std::io::{self, BufRead, Read};

use anyhow::Result;
use flate2::bufread::MultiGzDecoder;

use super::array::shape_text;
use crate::error::{Blame, refuse};
use crate::memory;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// Deflate cannot shrink anything further than this.
const MOST_COMPRESSION: f64 = 1032.0;

/// Whether a file that begins with `start` is for [`read`].
pub fn recognises(start: &[u8]) -> bool {
    start.starts_with(GZIP_MAGIC) || matches!(start, [0, 0, 8 | 9 | 11..=14, ..])
}

/// Reads the shape and the row-major values from a stream of `length` bytes. Errors start with `name`.
pub fn read(mut reader: impl BufRead, length: u64, name: &str) -> Result<(Vec<usize>, Vec<f64>)> {
    if reader.fill_buf().blame(name)?.starts_with(GZIP_MAGIC) {
        read_plain(MultiGzDecoder::new(reader), MOST_COMPRESSION * length as f64, name)
    } else {
        read_plain(reader, length as f64, name)
    }
}

fn read_plain(mut reader: impl Read, most_bytes: f64, name: &str) -> Result<(Vec<usize>, Vec<f64>)> {
    let damaged = format!("{name}: the file is truncated or damaged");
    let mut word = || -> io::Result<[u8; 4]> {
        let mut bytes = [0; 4];
        reader.read_exact(&mut bytes).map(|()| bytes)
    };
    let magic = word().blame(&damaged)?;
    let (size, decode): (usize, fn(&[u8]) -> _) = match magic {
        [0, 0, 8, _] => (1, |bytes| widen(bytes, u8::from_be_bytes)),
        [0, 0, 9, _] => (1, |bytes| widen(bytes, i8::from_be_bytes)),
        [0, 0, 11, _] => (2, |bytes| widen(bytes, i16::from_be_bytes)),
        [0, 0, 12, _] => (4, |bytes| widen(bytes, i32::from_be_bytes)),
        [0, 0, 13, _] => (4, |bytes| widen(bytes, f32::from_be_bytes)),
        [0, 0, 14, _] => (8, |bytes| widen(bytes, f64::from_be_bytes)),
        _ => refuse!("{name}: this gzip file does not hold an IDX array; unpack it first"),
    };
    let sizes = (0..magic[3]).map(|_| word().map(|bytes| u32::from_be_bytes(bytes) as usize));
    let shape: Vec<usize> = sizes.collect::<io::Result<_>>().blame(&damaged)?;
    let count: f64 = if shape.contains(&0) { 0.0 } else { shape.iter().map(|&n| n as f64).product() };
    let claimed = count * size as f64;
    let claim = format!("its IDX header has shape {}, which takes {claimed} bytes", shape_text(&shape));
    if claimed > most_bytes {
        refuse!("{name}: the file is truncated: {claim}; fetch it again");
    }
    memory::require(claimed + 8.0 * count, &format!("{name}: reading it"), "save fewer rows")?;
    // The buffer grows with what is really there. Asking for one byte more also makes gzip test its checksum.
    let mut bytes = Vec::new();
    let held = reader.take(claimed as u64 + 1).read_to_end(&mut bytes).blame(&damaged)? as f64;
    if held != claimed {
        let fault = if held < claimed { "is truncated" } else { "has data after its array" };
        refuse!("{name}: the file {fault}: {claim}; fetch it again");
    }
    Ok((shape, decode(&bytes)))
}

/// The numbers in `bytes`, `N` bytes each.
pub fn widen<const N: usize, T: Into<f64>>(bytes: &[u8], decode: impl Fn([u8; N]) -> T) -> Vec<f64> {
    bytes.as_chunks().0.iter().map(|&value| decode(value).into()).collect()
}
