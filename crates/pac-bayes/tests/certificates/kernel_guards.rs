//! A `gp` certificate needs an exact kernel and pays for its error, whatever the caller passes.

use bnn_numerics::linalg::dot;
use cnn_arch::{Architecture, Inputs, Silent};
use faer::Mat;
use pac_bayes::{Certificate, CertifyError, Examples, LimitKernel, Method, Request, Settings, certify, certify_gp};

const EXAMPLES: usize = 24;
const SITES: usize = 2;

const CLOSED_FORM: &str = "{ type = 'relu' }";
/// Two activations in a row are integrated numerically, for an allowance of 1e-9.
const INTEGRATED: &str = "{ type = 'tanh' }, { type = 'sin' }";
const SAMPLED: [&str; 2] =
    ["{ type = 'max_pool', window = 2 }", "{ type = 'relu' }, { type = 'avg_pool', window = 2 }, { type = 'tanh' }"];

/// A covariance that knows nothing of the network, and admits to this error.
struct Linear {
    error: f64,
}

const FLAWLESS: Linear = Linear { error: 0.0 };

impl LimitKernel for Linear {
    fn among(&self, inputs: &Inputs) -> Result<Mat<f64>, CertifyError> {
        Ok(self.towards(inputs, inputs)?.0)
    }

    fn towards(&self, inputs: &Inputs, others: &Inputs) -> Result<(Mat<f64>, Vec<f64>), CertifyError> {
        let cross = Mat::from_fn(inputs.count(), others.count(), |i, j| dot(inputs.get(i), others.get(j)));
        Ok((cross, (0..others.count()).map(|j| dot(others.get(j), others.get(j))).collect()))
    }

    fn relative_error(&self) -> f64 {
        self.error
    }
}

fn network(block: &str) -> Architecture {
    let first = "{ type = 'conv', channels = 4, kernel = 1 }";
    let last = "{ type = 'flatten' }, { type = 'dense', channels = 1 }";
    let text = format!("input = {{ channels = 1, shape = [{SITES}] }}\nlayers = [{first}, {block}, {last}]");
    Architecture::from_toml(&text).unwrap()
}

fn inputs(arch: &Architecture) -> Inputs {
    Inputs::new(arch.input(), (1..=EXAMPLES * SITES).map(|i| ((i * i) as f64).sin()).collect()).unwrap()
}

fn classes(inputs: &Inputs) -> Vec<usize> {
    (0..EXAMPLES).map(|example| usize::from(inputs.get(example)[0] > 0.0)).collect()
}

fn examples(arch: &Architecture) -> Examples {
    Examples::new(arch, inputs(arch), classes(&inputs(arch))).unwrap()
}

fn settings(kernel_error: f64) -> Settings {
    let mut settings = Settings::default();
    settings.kernel_error = kernel_error;
    settings
}

fn certificate(arch: &Architecture, callers_error: f64, kernel: &Linear) -> Result<Certificate, CertifyError> {
    let request = Request::new(Method::Gp, settings(callers_error), 0);
    Ok(certify(arch, &examples(arch), &request, Some(kernel), &Silent)?.certificate)
}

fn problems(certificate: &Certificate, arch: &Architecture, kernel: &Linear) -> Vec<String> {
    certificate.verify(arch, &examples(arch), Some(kernel), &Silent).unwrap().problems
}

#[test]
fn a_network_whose_kernel_is_sampled_is_refused_everywhere() {
    let stored = certificate(&network(CLOSED_FORM), 0.0, &FLAWLESS).unwrap();
    for arch in SAMPLED.map(network) {
        let refusals = [
            certificate(&arch, 0.0, &FLAWLESS).err(),
            stored.verify(&arch, &examples(&arch), Some(&FLAWLESS), &Silent).err(),
            stored.predict(&arch, &inputs(&arch), 0, Some(&FLAWLESS), &Silent).err(),
            stored.test(&arch, &examples(&arch), Some(&FLAWLESS), &Silent).err(),
            Settings::default().for_gp(&arch).err(),
        ];
        assert!(refusals.iter().all(|refusal| matches!(refusal, Some(CertifyError::SampledKernel))), "{refusals:?}");
    }
}

#[test]
fn the_largest_allowance_is_paid_for_and_recorded() {
    for (block, callers, kernels, largest) in [
        (CLOSED_FORM, 0.0, 0.0, 0.0),
        (INTEGRATED, 1e-12, 1e-11, 1e-9),
        (INTEGRATED, 1e-7, 1e-8, 1e-7),
        (INTEGRATED, 1e-8, 1e-7, 1e-7),
    ] {
        let arch = network(block);
        let kernel = Linear { error: kernels };
        let found = certificate(&arch, callers, &kernel).unwrap();
        assert_eq!(found.settings.kernel_error, largest);

        let inputs = inputs(&arch);
        let matrix = kernel.among(&inputs).unwrap();
        let direct = certify_gp(matrix.as_ref(), &classes(&inputs), 1, &settings(largest), &Silent).unwrap();
        assert_eq!(found.claim.bound, direct.guarantee.bound.value);
        // The record is enough: the verifier's own kernel need admit to no error.
        assert_eq!(problems(&found, &arch, &FLAWLESS), [""; 0]);
    }
}

#[test]
fn a_certificate_that_left_out_the_quadrature_does_not_verify() {
    let unpaid = certificate(&network(CLOSED_FORM), 0.0, &FLAWLESS).unwrap();
    assert!(!problems(&unpaid, &network(INTEGRATED), &FLAWLESS).is_empty());
}

#[test]
fn a_kernel_that_errs_by_more_than_the_white_noise_covers_predicts_nothing() {
    let arch = network(CLOSED_FORM);
    let stored = certificate(&arch, 0.0, &FLAWLESS).unwrap();
    let predict = |kernel: &Linear| stored.predict(&arch, &inputs(&arch), 0, Some(kernel), &Silent);
    assert!(predict(&FLAWLESS).is_ok());
    assert!(matches!(predict(&Linear { error: 0.5 }), Err(CertifyError::Parameters(_))));
}

#[test]
fn an_allowance_that_is_no_share_is_not_hidden_by_a_larger_one() {
    let arch = network(INTEGRATED);
    for error in [f64::NAN, -1.0, 1.0] {
        assert!(matches!(certificate(&arch, error, &FLAWLESS), Err(CertifyError::Kernel(_))), "{error}");
        assert!(matches!(certificate(&arch, 0.0, &Linear { error }), Err(CertifyError::Kernel(_))), "{error}");
    }
}
