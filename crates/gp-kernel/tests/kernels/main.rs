//! The two paths against each other, against sums written out and against finite networks.

mod finite;
mod paths;
mod random;
mod steps;
mod underflow;
