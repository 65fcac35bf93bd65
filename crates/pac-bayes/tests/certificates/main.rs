//! Bounds and certificates, against high-precision values, plain recomputation and sampling.

mod bound;
mod gp;
mod recomputed;
mod sampled;
