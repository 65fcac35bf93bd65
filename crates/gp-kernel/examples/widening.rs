//! As a network widens, its kernel settles on the infinite-width one.

use gp_kernel::cnn_arch::{Architecture, Inputs, Silent};
use gp_kernel::{Kernel, KernelOptions, SimulationOptions, simulate};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arch = Architecture::preset("digits")?;
    let two_images = Inputs::new(arch.input(), (0..128).map(|i| f64::from(i * i).sin()).collect())?;
    let limit = Kernel::new(&arch, KernelOptions::default())?.matrix(&two_images, &Silent)?.values;
    println!("The two outputs' covariance at infinite width is {:.4}.", limit[(0, 1)]);
    for width in [4, 16, 64] {
        let finite = simulate(&arch.with_width(width)?, &two_images, SimulationOptions::new(200, 0), &Silent)?;
        let (mean, error, spread) =
            (finite.mean[(0, 1)], finite.mean_std_error[(0, 1)], finite.variance[(0, 1)].sqrt());
        println!("At width {width} it is {mean:.4} ± {error:.4} on average, and varies by about {spread:.2}.");
    }
    Ok(())
}
