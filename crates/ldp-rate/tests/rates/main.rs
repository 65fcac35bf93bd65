//! Rates against closed forms, brute force and simulation.

mod cumulants;
mod support;
