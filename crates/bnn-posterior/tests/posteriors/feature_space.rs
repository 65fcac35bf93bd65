//! The posterior in the features' space, against that from their kernel.

use bnn_numerics::{normal_matrix, stream};
use bnn_posterior::{FeatureSums, Gaussian, GpPosterior, NoiseEdge, best_noise_var, best_scale_and_noise};
use cnn_arch::Silent;
use faer::Mat;

#[test]
fn it_is_the_gaussian_process_of_the_features_products() {
    let mut rng = stream(0, "features", 0);
    for (rows, dimension) in [(700, 300), (20, 30)] {
        let (features, tests) = (normal_matrix(&mut rng, rows, dimension), normal_matrix(&mut rng, 3, dimension));
        let targets = &features * normal_matrix(&mut rng, dimension, 2) * 2.0 + normal_matrix(&mut rng, rows, 2) * 9.0;
        let mut sums = FeatureSums::new(dimension, 2);
        for (first, count) in [(0, 7), (7, rows - 7)] {
            sums.add(features.subrows(first, count), targets.subrows(first, count)).unwrap();
        }
        let (kernel, noise, gain) = (&features * features.transpose(), Gaussian::new(0.7).unwrap(), 9.0);
        let exact = GpPosterior::fit((&kernel * gain).as_ref(), targets.as_ref(), noise).unwrap();
        let variances: Vec<f64> = tests.row_iter().map(|row| gain * row.squared_norm_l2()).collect();
        let expected = exact.predict((&features * tests.transpose() * gain).as_ref(), &variances).unwrap();

        let process = sums.fit(noise, 3.0).unwrap();
        let found = process.predict(tests.as_ref()).unwrap();
        assert!((process.log_evidence() / exact.log_evidence() - 1.0).abs() < 1e-9);
        assert!((found.mean - expected.mean).norm_max() < 1e-8);
        assert!(found.variance.iter().zip(expected.variance).all(|(found, expected)| (found - expected).abs() < 1e-8));

        if rows > dimension {
            for (fits_scale, best) in [(true, best_scale_and_noise as fn(_, _) -> _), (false, best_noise_var)] {
                let (fit, best) = (
                    sums.fit_by_evidence(fits_scale, &Silent).unwrap().1,
                    best(kernel.as_ref(), targets.as_ref()).unwrap(),
                );
                let ridges = [fit, best].map(|fit| fit.noise_var / fit.output_scale.powi(2));
                assert!((ridges[0] / ridges[1]).ln().abs() < 0.15 && fit.edge.is_none(), "{ridges:?}");
            }
        }
    }
}

#[test]
fn targets_without_noise_reach_the_edge_and_too_little_noise_is_refused() {
    let features = normal_matrix(&mut stream(0, "features", 1), 50, 4);
    let mut sums = FeatureSums::new(4, 1);
    sums.add(features.as_ref(), (&features * Mat::<f64>::ones(4, 1)).as_ref()).unwrap();
    assert_eq!(sums.fit_by_evidence(true, &Silent).unwrap().1.edge, Some(NoiseEdge::Least));
    assert!(sums.fit(Gaussian::new(1e-18).unwrap(), 1.0).is_err());
}
