//! What the bounds promise, put to the test where the true error is known.

use cnn_arch::{Inputs, Silent, support::stream};
use faer::Mat;
use pac_bayes::{CertifyError, LimitKernel, Method, Posterior, certify};

use crate::langford_caruana::{DataSet, INPUTS, Net, example, quick};

/// A Gaussian kernel, narrow enough to fit any labels.
struct Bumps;

impl LimitKernel for Bumps {
    fn among(&self, inputs: &Inputs) -> Result<Mat<f64>, CertifyError> {
        Ok(self.towards(inputs, inputs)?.0)
    }

    fn towards(&self, inputs: &Inputs, others: &Inputs) -> Result<(Mat<f64>, Vec<f64>), CertifyError> {
        let distance = |i, j| inputs.get(i).iter().zip(others.get(j)).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
        let kernel = Mat::from_fn(inputs.count(), others.count(), |i, j| (-distance(i, j) / INPUTS as f64).exp());
        Ok((kernel, vec![1.0; others.count()]))
    }
}

#[test]
fn over_200_data_sets_bounds_fail_no_more_often_than_delta_allows() {
    const TRIALS: usize = 1000;
    let arch = Net::Dense.arch();
    for (method, m, good) in [(Method::Sensitivity, 100, 0.8), (Method::Optimized, 400, 0.5)] {
        let (mut failures, mut informative) = (0, 0);
        for index in 0..200 {
            let (examples, mut request) = (DataSet::draw(m, 1.0, 100 + index).examples(&arch), quick(method, 20, 2000));
            let training = (request.training, index);
            request.start = Some(pac_bayes::train(&arch, &examples, None, training, &mut |_, _| {}, &Silent).unwrap());
            let certificate = certify(&arch, &examples, &request, None, &Silent).unwrap().certificate;
            let Posterior::Weights(q) = &certificate.posterior else { panic!("{method:?} gave another family") };
            let mut rng = stream(0, "true error", index);
            let errs = |_: &usize| Net::Dense.errs(&q.means, &q.deviations, &example(1.0, &mut rng), &mut rng);
            let error = (0..TRIALS).filter(errs).count() as f64 / TRIALS as f64;
            failures += usize::from(certificate.claim.bound < error);
            informative += usize::from(certificate.claim.bound < good);
        }
        // The second condition keeps bounds of 1 from passing.
        assert!(failures <= 10 && informative > 100, "{method:?}: {failures} failures, {informative} below {good}");
    }
}

#[test]
fn the_methods_with_a_gaussian_last_layer_fail_no_more_often_either() {
    let arch = Net::Dense.arch();
    let fresh = DataSet::draw(300, 3.0, 99).examples(&arch);
    for method in [Method::Gp, Method::LastLayer, Method::Importance] {
        let (mut failures, mut informative) = (0, 0);
        for index in 0..200 {
            let (examples, mut request) = (DataSet::draw(60, 3.0, 100 + index).examples(&arch), quick(method, 1, 1));
            (request.seed, request.prior_draws) = (index, (method == Method::Importance).then_some(2));
            let certificate = certify(&arch, &examples, &request, Some(&Bumps), &Silent).unwrap().certificate;
            let error = certificate.test(&arch, &fresh, Some(&Bumps), &Silent).unwrap().stochastic;
            failures += usize::from(certificate.claim.bound < error);
            informative += usize::from(certificate.claim.bound < 0.8);
        }
        assert!(failures <= 10 && informative > 100, "{method:?}: {failures} failures, {informative} below 0.8");
    }
}

#[test]
fn with_random_labels_no_method_certifies_below_a_half() {
    let plain = [Method::Sensitivity, Method::Optimized, Method::Gp, Method::LastLayer, Method::Importance];
    let learnt = [(Method::Optimized, 0.5), (Method::LastLayer, 0.5)];
    for (index, net) in [Net::Dense, Net::Convolutional].into_iter().enumerate() {
        let arch = net.arch();
        let examples = DataSet::draw(100, 0.0, 10 + index as u64).examples(&arch);
        for (method, prior_fraction) in plain.map(|method| (method, 0.0)).into_iter().chain(learnt) {
            let mut request = quick(method, 100, 5000);
            request.prior_fraction = prior_fraction;
            let claim = certify(&arch, &examples, &request, Some(&Bumps), &Silent).unwrap().certificate.claim;
            assert!(claim.bound >= 0.5, "{net:?} by {method:?}: {claim:?}");
        }
    }
}
