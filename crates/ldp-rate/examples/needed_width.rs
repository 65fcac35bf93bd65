//! How wide must a network be to keep its output's variance within 10% of the limit, except once in a million?

use ldp_rate::cnn_arch::{Architecture, Inputs, Silent};
use ldp_rate::{BuiltinStatistic, RateOptions, Tolerance, width};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arch = Architecture::preset("dense")?;
    let input = Inputs::new(arch.input(), vec![1.0; 8])?;
    let mut options = RateOptions::default();
    options.effort = 0.1;
    let found = width(&arch, &input, &BuiltinStatistic::Trace, Tolerance::Relative(0.1), 1e-6, options, &Silent)?;
    println!(
        "The variance is {:.3} in the limit. It takes a width of {} ± {:.0}.",
        found.limit, found.width, found.std_error
    );
    found.doubts.iter().for_each(|doubt| println!("In doubt: {doubt}"));
    Ok(())
}
