//! Tests of the real binary.

mod bad_input;
mod commands;
mod reference;
mod support;
