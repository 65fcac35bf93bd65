//! Shapes, sizes and the user's own words, as they stand in a message.

use std::fmt;

/// A count of bytes, shown in the binary unit that suits it.
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humansize::SizeFormatter::new(self.0, humansize::BINARY.decimal_zeroes(2)).fmt(f)
    }
}

/// A shape as NumPy prints it.
pub fn shape_text(shape: &[usize]) -> String {
    match shape {
        [size] => format!("({size},)"),
        _ => format!("({})", shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ")),
    }
}

/// Text from a file, fit for a message: in quotes, cut short, and with no control code that a terminal would obey.
pub fn quoted(text: &str) -> String {
    const SHOWN: usize = 60;
    text.char_indices().nth(SHOWN).map_or_else(|| format!("{text:?}"), |(end, _)| format!("{:?}…", &text[..end]))
}

/// The first few of `names`, for a message.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 12;
    let list = names.iter().take(SHOWN).map(|name| quoted(name.as_ref())).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN { format!("{list} and {} more", names.len() - SHOWN) } else { list }
}

/// Advice for a `word` that is none of a file's `names`, of which there may be thousands.
pub fn advice(word: &str, names: &[impl AsRef<str>]) -> String {
    let nearest = cnn_arch::support::nearest(word, names.iter().map(AsRef::as_ref));
    let guess = nearest.map(|name| format!("did you mean {}? ", quoted(name))).unwrap_or_default();
    format!("{guess}The choices are {}", listed(names))
}
