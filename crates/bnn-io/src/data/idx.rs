//! The IDX format of MNIST and its relatives: two zero bytes, a type, a count of axes, their sizes, then the values in
//! row-major order, all big-endian.

use super::Array;
use super::element::{Element, Endian, check_claim};
use crate::Host;
use crate::error::{Result, refuse};

/// The type of the values, if `start` is the start of an IDX file.
pub fn element(start: &[u8]) -> Option<Element> {
    match start {
        [0, 0, 8, ..] => Some(Element::Unsigned(1)),
        [0, 0, 9, ..] => Some(Element::Signed(1)),
        [0, 0, 11, ..] => Some(Element::Signed(2)),
        [0, 0, 12, ..] => Some(Element::Signed(4)),
        [0, 0, 13, ..] => Some(Element::Float(4)),
        [0, 0, 14, ..] => Some(Element::Float(8)),
        _ => None,
    }
}

/// Reads a whole file, whose values are of type `element`.
pub fn read(bytes: &[u8], element: Element, name: &str, host: &Host) -> Result<Array> {
    let parts = bytes.get(3).and_then(|&axes| bytes[4..].split_at_checked(4 * usize::from(axes)));
    let Some((sizes, data)) = parts else { refuse!("{name}: the file is truncated inside its header; fetch it again") };
    let shape: Vec<usize> = sizes.as_chunks().0.iter().map(|&size| u32::from_be_bytes(size) as usize).collect();
    check_claim(name, &shape, element.size(), data.len(), 8.0, host)?;
    Array::new(name, shape, element.widen(data, Endian::Big).unwrap_or_default())
}
