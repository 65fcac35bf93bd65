//! The architecture file: TOML, or JSON of the same shape.

mod fields;
mod read;
mod write;

use crate::{ArchError, Architecture, Padding};

/// The version of the format that this release writes, and the newest that it reads.
const VERSION: usize = 1;

const PADDINGS: [(&str, Padding); 3] =
    [("same", Padding::Same), ("circular", Padding::Circular), ("valid", Padding::Valid)];

impl Architecture {
    /// Reads an architecture file in TOML.
    ///
    /// # Errors
    /// Names the line of a syntax error, or the layer and key at fault.
    pub fn from_toml(text: &str) -> Result<Self, ArchError> {
        read::architecture(&toml::from_str(without_mark(text)).map_err(syntax)?)
    }

    /// Reads an architecture file in JSON.
    ///
    /// # Errors
    /// Names the line of a syntax error, or the layer and key at fault.
    pub fn from_json(text: &str) -> Result<Self, ArchError> {
        // Going through TOML's value type refuses a repeated key, which serde_json's would overwrite.
        read::architecture(&serde_json::from_str(without_mark(text)).map_err(syntax)?)
    }

    /// The network as an architecture file with every default spelt out, so equal networks give equal text.
    /// `None` if it has an activation or a patch extractor of your own.
    pub fn to_toml(&self) -> Option<String> {
        write::architecture(self)
    }
}

fn without_mark(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

fn syntax(error: impl std::fmt::Display) -> ArchError {
    ArchError::Syntax(error.to_string().trim_end().into())
}
