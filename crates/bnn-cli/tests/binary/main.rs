//! Tests of the real binary.

mod analyze;
mod bad_input;
mod commands;
mod inference;
mod reference;
mod support;
