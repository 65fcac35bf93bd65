//! NumPy's `.npy` format.

use std::io::{self, Read, Write};

use anyhow::Result;
use npyz::half::f16;
use npyz::{AutoSerialize, DType, NpyFile, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};

use super::array::shape_text;
use crate::error::{Blame, refuse};
use crate::memory;

/// The first bytes of every file.
pub const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own default limit.
const MAX_HEADER_BYTES: usize = 10_000;
/// A plain array's header has two; the header parser's time doubles with each level of nesting.
const MAX_HEADER_BRACKETS: usize = 2;

/// Reads the shape and the row-major values from a stream of `length` bytes. Errors start with `name`.
pub fn read(mut reader: impl Read, length: u64, name: &str) -> Result<(Vec<usize>, Vec<f64>)> {
    let header_bytes = read_header_bytes(&mut reader, name)?;
    let header = NpyHeader::from_reader(&header_bytes[..]).blame(format!("{name}: the .npy header is damaged"))?;
    let DType::Plain(dtype) = header.dtype() else { refuse!("{name}: holds records; save a plain numeric array") };
    let shape: Vec<usize> = header.shape().iter().map(|&n| usize::try_from(n).unwrap_or(usize::MAX)).collect();

    let count: f64 = shape.iter().map(|&n| n as f64).product();
    let claimed = count * dtype.size_field() as f64;
    let held = length.saturating_sub(header_bytes.len() as u64) as f64;
    let order = header.order();
    let file = NpyFile::with_header(header, reader);
    let decode: fn(_, _) -> _ = match (dtype.type_char(), dtype.size_field()) {
        (TypeChar::Float, 8) => |file, count| widen(file, count, |x: f64| x),
        (TypeChar::Float, 4) => |file, count| widen(file, count, |x: f32| x.into()),
        (TypeChar::Float, 2) => |file, count| widen(file, count, f16::to_f64),
        (TypeChar::Int, 8) => |file, count| widen(file, count, |x: i64| x as f64),
        (TypeChar::Int, 4) => |file, count| widen(file, count, |x: i32| x.into()),
        (TypeChar::Int, 2) => |file, count| widen(file, count, |x: i16| x.into()),
        (TypeChar::Int, 1) => |file, count| widen(file, count, |x: i8| x.into()),
        (TypeChar::Uint, 8) => |file, count| widen(file, count, |x: u64| x as f64),
        (TypeChar::Uint, 4) => |file, count| widen(file, count, |x: u32| x.into()),
        (TypeChar::Uint, 2) => |file, count| widen(file, count, |x: u16| x.into()),
        (TypeChar::Uint, 1) => |file, count| widen(file, count, |x: u8| x.into()),
        (TypeChar::Bool, 1) => |file, count| widen(file, count, |x: bool| u8::from(x).into()),
        _ => refuse!("{name}: dtype {dtype} is not a real number of up to 64 bits; save it with .astype(float)"),
    };
    if claimed != held {
        let fault = if claimed > held { "is truncated" } else { "has data after its array" };
        let shape = shape_text(&shape);
        refuse!(
            "{name}: the file {fault}: shape {shape} of {dtype} takes {claimed} bytes, and it holds {held}; save it again"
        );
    }
    let copies = if order == Order::Fortran { 2.0 } else { 1.0 };
    memory::require(8.0 * count * copies, &format!("{name}: reading it"), "save fewer rows")?;
    let values = decode(file, count as usize).blame(name)?;
    let values = if order == Order::Fortran { to_row_major(&values, &shape) } else { values };
    Ok((shape, values))
}

/// Everything before the data, checked for what `npyz` takes on trust: its length, its nesting and its sizes.
fn read_header_bytes(reader: &mut impl Read, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut extend = |bytes: &mut Vec<u8>, count: usize| -> Result<()> {
        if reader.by_ref().take(count as u64).read_to_end(bytes).blame(name)? < count {
            refuse!("{name}: the file is truncated inside its header; save it again");
        }
        Ok(())
    };
    extend(&mut bytes, 8)?;
    let length_bytes = if bytes[6] == 1 { 2 } else { 4 };
    extend(&mut bytes, length_bytes)?;
    let length = bytes[8..].iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte));
    if length > MAX_HEADER_BYTES {
        refuse!("{name}: the .npy header claims {length} bytes, and the limit is {MAX_HEADER_BYTES}; save it again");
    }
    extend(&mut bytes, length)?;

    let text = String::from_utf8_lossy(&bytes[8 + length_bytes..]);
    if text.contains("'|O'") {
        refuse!("{name}: holds Python objects; save it with .astype(float)");
    }
    if text.matches(['{', '[', '(']).count() > MAX_HEADER_BRACKETS {
        refuse!("{name}: the header is not that of a plain array; save numbers, not records");
    }
    let sizes = text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse::<f64>().ok());
    if sizes.map(|n| n.max(1.0)).product::<f64>() >= u64::MAX as f64 {
        refuse!("{name}: the header claims more values than any file holds; save it again");
    }
    Ok(bytes)
}

fn widen<T: npyz::Deserialize>(
    file: NpyFile<impl Read>,
    count: usize,
    to_f64: impl Fn(T) -> f64,
) -> io::Result<Vec<f64>> {
    let mut values = Vec::with_capacity(count);
    for value in file.data::<T>().map_err(io::Error::other)? {
        values.push(to_f64(value?));
    }
    Ok(values)
}

fn to_row_major(column_major: &[f64], shape: &[usize]) -> Vec<f64> {
    let source = |mut index: usize| {
        shape.iter().rev().fold(0, |source, &size| {
            let along = index % size;
            index /= size;
            source * size + along
        })
    };
    (0..column_major.len()).map(|index| column_major[source(index)]).collect()
}

/// Writes row-major `values` as an array of `shape`.
pub fn write<T: AutoSerialize>(
    writer: &mut dyn Write,
    shape: &[usize],
    values: impl IntoIterator<Item = T>,
) -> io::Result<()> {
    let shape: Vec<u64> = shape.iter().map(|&n| n as u64).collect();
    let mut array = WriteOptions::new().default_dtype().shape(&shape).writer(writer).begin_nd()?;
    array.extend(values)?;
    array.finish()
}
