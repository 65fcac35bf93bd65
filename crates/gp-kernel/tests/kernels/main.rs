//! The two paths against each other, against sums written out and against finite networks.

mod features;
mod finite;
mod paths;
mod random;
mod residual;
mod steps;
mod tangent;
mod underflow;
