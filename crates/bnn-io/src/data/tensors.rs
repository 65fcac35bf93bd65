//! Arrays in safetensors files.

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::Array;
use super::element::{Element, Endian, check_claim};
use super::keys::choose_key;
use crate::Host;
use crate::error::{Blame, Result, refuse};

/// Whether `start` is a header's length, then the start of its JSON. No text has zeros there.
pub fn recognises(start: &[u8]) -> bool {
    matches!(start, [_, _, _, _, _, _, _, 0, b'{', ..]) && start.get(9) != Some(&0)
}

/// Reads the tensor called `key`, or the only one.
pub fn read(bytes: &[u8], key: Option<&str>, name: &str, host: &Host) -> Result<Array> {
    let damaged = format!("{name}: the safetensors file is truncated or damaged");
    let file = SafeTensors::deserialize(bytes).blame(&damaged)?;
    let key = choose_key(key, file.names(), name)?;
    tensor_array(&format!("{name}:{key}"), &file.tensor(&key).blame(&damaged)?, host)
}

/// One tensor's numbers.
pub fn tensor_array(name: &str, view: &TensorView, host: &Host) -> Result<Array> {
    let element = match view.dtype() {
        Dtype::BOOL => Element::Boolean,
        Dtype::U8 => Element::Unsigned(1),
        Dtype::U16 => Element::Unsigned(2),
        Dtype::U32 => Element::Unsigned(4),
        Dtype::U64 => Element::Unsigned(8),
        Dtype::I8 => Element::Signed(1),
        Dtype::I16 => Element::Signed(2),
        Dtype::I32 => Element::Signed(4),
        Dtype::I64 => Element::Signed(8),
        Dtype::F16 => Element::Float(2),
        Dtype::F32 => Element::Float(4),
        Dtype::F64 => Element::Float(8),
        Dtype::BF16 => Element::BrainFloat,
        other => refuse!("{name} has type {other:?}; expected integers, or F16, BF16, F32 or F64"),
    };
    check_claim(name, view.shape(), element.size(), view.data().len(), 8.0, host)?;
    Array::new(name, view.shape().to_vec(), element.widen(view.data(), Endian::Little).unwrap_or_default())
}
