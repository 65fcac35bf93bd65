//! A custom activation and a custom patch extractor, through a kernel, a rate, two posteriors and a certificate.

use bnn_posterior::cnn_arch::{
    Activation, Architecture, Inputs, Layer, PatchExtractor, Patches, Shape, Silent, Weights,
};
use bnn_posterior::gp_kernel::{Kernel, KernelOptions};
use bnn_posterior::ldp_rate::{RateOptions, last_kernel_rate};
use bnn_posterior::{Gaussian, GpPosterior, Mat, Problem, SamplerOptions, smc};
use pac_bayes::{Examples, Method, Request, Settings, certify};
use rand::RngExt;

/// x / √(1 + x²). Its Gaussian moments are left to quadrature; `closed_form` would speed them up.
#[derive(Debug)]
struct Squash;

impl Activation for Squash {
    fn name(&self) -> &str {
        "squash"
    }

    fn apply(&self, x: f64) -> f64 {
        x / x.hypot(1.0)
    }
}

/// Each patch is a site and its mirror image, which no sliding window can express.
#[derive(Debug)]
struct Mirror;

impl PatchExtractor for Mirror {
    fn patches(&self, shape: &[usize]) -> Result<Patches, String> {
        let &[length] = shape else { return Err("a mirror needs one spatial axis".into()) };
        Patches::from_fn(shape, &[length.div_ceil(2)], 2, |site, tap| Some([site, length - 1 - site][tap]))
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let layers = vec![
        Layer::conv(Mirror, Weights::new(32, 1.5, 0.1)),
        Layer::activation(Squash),
        Layer::Flatten,
        Layer::Dense(Weights::new(1, 2.0, 0.0)),
    ];
    let arch = Architecture::new(Shape::new(1, &[6]), layers)?;

    // The class says whether a signal's left half outweighs its right.
    let mut rng = bnn_posterior::cnn_arch::seeded(1);
    let inputs = Inputs::new(arch.input(), (0..6 * 1000).map(|_| rng.random_range(-1.0..1.0)).collect())?;
    let lean =
        |example: usize| inputs.get(example)[..3].iter().sum::<f64>() - inputs.get(example)[3..].iter().sum::<f64>();
    let (train, test) = (inputs.select(0..12), inputs.select([12]));

    let kernel = Kernel::new(&arch, KernelOptions::default())?;
    let among = kernel.matrix(&train, &Silent)?.values;
    println!("Kernel: the first output's variance is {:.6} ({}).", among[(0, 0)], kernel.path());

    let larger = Mat::full(1, 1, 1.5 * among[(0, 0)]);
    let rate = last_kernel_rate(&arch, &inputs.select([0]), larger.as_ref(), RateOptions::default(), &Silent)?;
    println!(
        "Rate of 1.5 times that variance: {:.4} ± {:.4}, with the doubts {:?}.",
        rate.value, rate.std_error, rate.doubts
    );

    let (targets, noise): (Vec<f64>, _) = ((0..12).map(lean).collect(), Gaussian::new(0.3)?);
    let limit = GpPosterior::fit(among.as_ref(), Mat::from_fn(12, 1, |i, _| targets[i]).as_ref(), noise)?
        .predict(kernel.cross(&train, &test, &Silent)?.values.as_ref(), &kernel.diagonal(&test, &Silent)?)?;
    let finite = smc(Problem::new(&arch, &train, &targets, &noise, &test)?, SamplerOptions::default(), &Silent)?;
    println!(
        "Posterior mean: {:.3} at infinite width, and {:.3} ± {:.3} at width 32 (converged: {}).",
        limit.mean[(0, 0)],
        finite.mean[0],
        finite.mean_std_error[0],
        finite.converged
    );

    let classes = (0..inputs.count()).map(|example| usize::from(lean(example) > 0.0)).collect();
    let examples = Examples::new(&arch, inputs, classes)?;
    let certified = certify(&arch, &examples, &Request::new(Method::LastLayer, Settings::default(), 0), None, &Silent)?;
    println!("Certificate: the true error is at most {}, with probability 0.95.", certified.certificate.claim.bound);
    Ok(())
}
