//! What to say of a layer's `type` that the format does not have.
//!
//! The nearest spelling is bad advice for a layer that exists elsewhere: `conv_transpose` is no misspelt `conv`.

use crate::support::suggest;

/// Parts of the names of whole families of layers, in the form that [`plain`] gives.
const UNSUPPORTED_FAMILIES: [&str; 22] = [
    "transpos",
    "deconv",
    "depthwise",
    "separable",
    "locallyconnected",
    "norm",
    "dropout",
    "attention",
    "transformer",
    "embedding",
    "lstm",
    "rnn",
    "upsampl",
    "unpool",
    "adaptive",
    "globalmax",
    "lppool",
    "fractional",
    "shuffle",
    "softmax",
    "hard",
    "shrink",
];
const UNSUPPORTED: [&str; 18] = [
    "selu",
    "celu",
    "prelu",
    "rrelu",
    "relu6",
    "glu",
    "mish",
    "softsign",
    "softmin",
    "logsigmoid",
    "gru",
    "concat",
    "concatenate",
    "reshape",
    "unflatten",
    "bilinear",
    "zeropad",
    "zeropadding",
];
/// Other libraries' names for layers that the format has.
const SYNONYMS: [(&str, &str); 9] = [
    ("linear", "dense"),
    ("swish", "silu"),
    ("add", "residual"),
    ("skip", "residual"),
    ("skipconnection", "residual"),
    ("layernormalization", "layer_norm"),
    ("maxpooling", "max_pool"),
    ("averagepooling", "avg_pool"),
    ("globalaveragepooling", "global_avg_pool"),
];

/// The fault and its fix, for a `kind` that is none of `kinds`.
pub(super) fn layer_type(kind: &str, kinds: &[&str]) -> String {
    let name = plain(kind);
    let synonym = SYNONYMS.iter().find(|(theirs, _)| *theirs == name).map(|(_, ours)| ours);
    if let Some(ours) = synonym.or_else(|| kinds.iter().find(|ours| plain(ours) == name)) {
        return format!("unknown type; did you mean `{ours}`?");
    }
    if UNSUPPORTED.contains(&name.as_str()) || UNSUPPORTED_FAMILIES.iter().any(|family| name.contains(family)) {
        return format!("this type of layer is not supported. The types are {}", kinds.join(", "));
    }
    format!("unknown type; {}", suggest(kind, kinds))
}

/// A name without the case, the separators and the count of axes in which libraries differ.
fn plain(kind: &str) -> String {
    let name = kind.to_lowercase().replace(['_', '-', ' '], "");
    ["1d", "2d", "3d"].iter().fold(name, |name, axes| name.replace(axes, ""))
}
