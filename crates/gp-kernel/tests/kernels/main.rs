//! The two paths against each other and against finite networks.

mod finite;
mod paths;
mod random;
mod underflow;
