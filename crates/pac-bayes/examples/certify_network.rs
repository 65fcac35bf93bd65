//! Certifies a small network on two clouds of points, and checks the certificate as a reader would.

use pac_bayes::cnn_arch::{Architecture, Inputs, Silent};
use pac_bayes::{Examples, Method, Request, Settings, certify};
use rand::RngExt;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arch = Architecture::preset("dense")?;
    let mut rng = pac_bayes::cnn_arch::seeded(1);
    let classes: Vec<usize> = (0..1000).map(|_| rng.random_range(0..2)).collect();
    let centres = classes.iter().flat_map(|&class| [class as f64 - 0.5; 8]);
    let inputs = Inputs::new(arch.input(), centres.map(|centre| centre + rng.random_range(-1.5..1.5)).collect())?;
    let examples = Examples::new(&arch, inputs, classes)?;

    let request = Request::new(Method::LastLayer, Settings::default(), 0);
    let certificate = certify(&arch, &examples, &request, None, &Silent)?.certificate;
    println!("With probability 0.95, the stochastic classifier's true error is at most {}.", certificate.claim.bound);

    let checked = certificate.verify(&arch, &examples, None, &Silent)?;
    println!("Recomputing it finds {} problems.", checked.problems.len());
    checked.taken_on_trust.iter().for_each(|assumption| println!("Taken on trust: {assumption}"));
    Ok(())
}
