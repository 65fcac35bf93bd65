//! The number types of the binary formats, and the check of a header's claim against the bytes that follow it.

use npyz::half::{bf16, f16};

use super::array::MOST_AXES;
use crate::Host;
use crate::error::{Result, refuse};
use crate::text::shape_text;

/// How one real number is stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    /// One byte. As in NumPy, any but 0 is true: Pillow's 1-bit pictures hold 255.
    Boolean,
    /// Of this many bytes.
    Unsigned(usize),
    Signed(usize),
    Float(usize),
    BrainFloat,
}

/// The order of a number's bytes.
#[derive(Clone, Copy, PartialEq)]
pub enum Endian {
    Little,
    Big,
}

impl Element {
    pub fn size(self) -> usize {
        match self {
            Self::Unsigned(size) | Self::Signed(size) | Self::Float(size) => size,
            Self::Boolean => 1,
            Self::BrainFloat => 2,
        }
    }

    /// The numbers in `bytes`, or `None` if there is no such type.
    pub fn widen(self, bytes: &[u8], endian: Endian) -> Option<Vec<f64>> {
        Some(match self {
            Self::Boolean => each(bytes, endian, |[byte]| f64::from(byte != 0)),
            Self::Unsigned(1) => each(bytes, endian, |b| u8::from_le_bytes(b).into()),
            Self::Unsigned(2) => each(bytes, endian, |b| u16::from_le_bytes(b).into()),
            Self::Unsigned(4) => each(bytes, endian, |b| u32::from_le_bytes(b).into()),
            Self::Unsigned(8) => each(bytes, endian, |b| u64::from_le_bytes(b) as f64),
            Self::Signed(1) => each(bytes, endian, |b| i8::from_le_bytes(b).into()),
            Self::Signed(2) => each(bytes, endian, |b| i16::from_le_bytes(b).into()),
            Self::Signed(4) => each(bytes, endian, |b| i32::from_le_bytes(b).into()),
            Self::Signed(8) => each(bytes, endian, |b| i64::from_le_bytes(b) as f64),
            Self::Float(2) => each(bytes, endian, |b| f16::from_le_bytes(b).into()),
            Self::Float(4) => each(bytes, endian, |b| f32::from_le_bytes(b).into()),
            Self::Float(8) => each(bytes, endian, f64::from_le_bytes),
            Self::Float(16) => long_doubles(bytes, endian),
            Self::BrainFloat => each(bytes, endian, |b| bf16::from_le_bytes(b).into()),
            _ => return None,
        })
    }
}

fn each<const N: usize>(bytes: &[u8], endian: Endian, from_little: impl Fn([u8; N]) -> f64) -> Vec<f64> {
    let decode = |&(mut number): &[u8; N]| {
        if endian == Endian::Big {
            number.reverse();
        }
        from_little(number)
    };
    bytes.as_chunks().0.iter().map(decode).collect()
}

/// `numpy.longdouble`, which is x87's 80 bits with padding on x86 and IEEE's 128 bits elsewhere. The file does not say
/// which, so as in NumPy it is this machine's. An x87 number without its leading bit, the sign of a mix-up, is NaN.
fn long_doubles(bytes: &[u8], endian: Endian) -> Vec<f64> {
    each(bytes, endian, |number| {
        let bits = u128::from_le_bytes(number);
        let (head, leading) = if cfg!(any(target_arch = "x86_64", target_arch = "x86")) {
            ((bits >> 64) as u16, bits as u64)
        } else {
            ((bits >> 112) as u16, (bits >> 49) as u64 | 1 << 63)
        };
        let size = match i32::from(head & 0x7fff) {
            0 => 0.0,
            _ if leading >> 63 == 0 => f64::NAN,
            exponent => leading as f64 * 2f64.powi(-63) * 2f64.powi(exponent - 16383),
        };
        if head >> 15 == 1 { -size } else { size }
    })
}

/// Checks that the `held` bytes are exactly an array of `shape` with `size` bytes to a value, and that it fits in
/// memory at `cost` bytes to a value.
pub fn check_claim(name: &str, shape: &[usize], size: usize, held: usize, cost: f64, host: &Host) -> Result<()> {
    if shape.len() > MOST_AXES {
        refuse!("{name}: the header claims {} axes, and the limit is {MOST_AXES}; save it again", shape.len());
    }
    // In floats, so that the product cannot wrap round.
    let count: f64 = if shape.contains(&0) { 0.0 } else { shape.iter().map(|&n| n as f64).product() };
    let claimed = count * size as f64;
    if claimed != held as f64 {
        let fault = if claimed > held as f64 { "is truncated" } else { "has data after its array" };
        let shape = shape_text(shape);
        refuse!("{name}: the file {fault}: shape {shape} takes {claimed} bytes, and it holds {held}; save it again");
    }
    host.require_memory(cost * count, &format!("{name}: reading it"), "save fewer rows")
}
