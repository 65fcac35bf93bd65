//! What can be wrong with a description of a network.

/// An architecture that cannot be read or built. Each message says where, and what to change.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ArchError {
    /// The text is not TOML or JSON.
    #[error("{0}")]
    Syntax(String),
    /// A fault outside the list of layers.
    #[error("{0}")]
    Header(String),
    /// A fault in one layer.
    #[error("layer {position} ({kind}): {problem}")]
    Layer {
        /// The layer's place in the list, from 1.
        position: usize,
        /// The layer's type.
        kind: String,
        /// What is wrong, and the fix.
        problem: String,
    },
    /// No preset has this name.
    #[error("there is no preset `{name}`; {hint}")]
    UnknownPreset {
        /// The name asked for.
        name: String,
        /// The nearest name, and the full list.
        hint: String,
    },
}
