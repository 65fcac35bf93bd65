//! Rates against closed forms, brute force and simulation.

mod cumulants;
mod examples;
mod kernels;
mod reach;
mod support;
mod tails;
