//! Questions for `posterior`.

mod brute_force;
mod learnt_chain;
mod learnt_layer;
mod mean_field;
mod model;
mod quadrature;
mod sampled;

use self::sampled::{IMPORTANCE, SMC};
use super::Family;

pub(super) const FAMILIES: [Family; 6] = [
    Family { name: "importance", questions: 16, ask: |rng| sampled::broad(IMPORTANCE, rng) },
    Family { name: "smc", questions: 16, ask: |rng| sampled::broad(SMC, rng) },
    Family { name: "sharp-importance", questions: 12, ask: |rng| sampled::sharp(IMPORTANCE, rng) },
    Family { name: "sharp-smc", questions: 16, ask: |rng| sampled::sharp(SMC, rng) },
    Family { name: "mean-field", questions: 10, ask: mean_field::shallow },
    Family { name: "deep-mean-field", questions: 10, ask: mean_field::deep },
];
