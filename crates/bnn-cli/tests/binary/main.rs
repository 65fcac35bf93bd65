//! Tests of the real binary.

mod analyze;
mod bad_input;
mod commands;
mod deviations;
mod inference;
mod posterior;
mod reference;
mod support;
