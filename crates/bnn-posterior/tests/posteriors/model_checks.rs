//! Noise by evidence, leave-one-out and class scores, against brute force and sums done by hand.

use std::f64::consts::TAU;

use bnn_posterior::{ClassScores, Gaussian, GpPosterior, NoiseEdge, best_noise_var, best_scale_and_noise};
use faer::{Mat, MatRef};

fn kernel(rows: usize) -> Mat<f64> {
    Mat::from_fn(rows, rows, |i, j| (-0.05 * (i as f64 - j as f64).powi(2)).exp())
}

fn targets(rows: usize) -> Mat<f64> {
    Mat::from_fn(rows, 2, |i, c| 3.0 * (0.3 * (i + 5 * c) as f64).sin() + 0.4 * ((i * i + c) as f64).sin())
}

fn fit(kernel: MatRef<f64>, targets: MatRef<f64>, noise: f64) -> GpPosterior {
    GpPosterior::fit(kernel, targets, Gaussian::new(noise).unwrap()).unwrap()
}

#[test]
fn no_noise_or_scale_has_more_evidence_than_the_chosen_one() {
    let (kernel, targets) = (kernel(24), targets(24));
    let evidence =
        |scale: f64, noise| fit((&kernel * (scale * scale)).as_ref(), targets.as_ref(), noise).log_evidence();
    let factors = [1e-4, 0.01, 0.5, 0.999, 1.0, 1.001, 2.0, 100.0];
    let fixed = best_noise_var(kernel.as_ref(), targets.as_ref()).unwrap();
    let free = best_scale_and_noise(kernel.as_ref(), targets.as_ref()).unwrap();
    for (best, scales) in [(fixed, &[1.0][..]), (free, &factors)] {
        assert!(best.edge.is_none() && best.warning().is_none());
        assert!((evidence(best.output_scale, best.noise_var) - best.log_evidence).abs() < 1e-9);
        for (scale, noise) in scales.iter().flat_map(|scale| factors.map(|noise| (scale, noise))) {
            assert!(evidence(scale * best.output_scale, noise * best.noise_var) < best.log_evidence + 1e-9);
        }
    }
}

/// With K = Id the evidence peaks where 1 + V is the targets' mean square.
#[test]
fn the_noise_has_its_closed_form_or_says_that_it_is_at_an_edge() {
    let best = |y: f64| best_noise_var(Mat::identity(3, 3).as_ref(), Mat::full(3, 1, y).as_ref()).unwrap();
    for y in [2.0, 1e4] {
        assert!((best(y).noise_var / (y * y - 1.0) - 1.0).abs() < 1e-6 && best(y).edge.is_none());
    }
    assert!(best(0.5).edge == Some(NoiseEdge::Least) && best(0.5).warning().is_some());
    let unexplained = best_scale_and_noise(Mat::full(2, 2, 1.0).as_ref(), faer::mat![[1.0], [-1.0]].as_ref());
    assert_eq!(unexplained.unwrap().edge, Some(NoiseEdge::Most));
    assert!(best_noise_var(Mat::zeros(2, 2).as_ref(), Mat::zeros(2, 1).as_ref()).is_err());
}

#[test]
fn leaving_one_out_is_refitting_without_it() {
    let (kernel, targets, noise) = (kernel(12), targets(12), 0.2);
    let whole = fit(kernel.as_ref(), targets.as_ref(), noise);
    for sites in [1, 3] {
        let (found, examples) = (whole.leave_one_out(sites).unwrap(), 12 / sites);
        let (mut squares, mut log_density) = (0.0, 0.0);
        for example in 0..examples {
            let (out, kept): (Vec<_>, Vec<_>) = (0..12).partition(|row| row % examples == example);
            let pick =
                |from: &Mat<f64>, to: &[usize]| Mat::from_fn(kept.len(), to.len(), |i, j| from[(kept[i], to[j])]);
            let refit = fit(pick(&kernel, &kept).as_ref(), pick(&targets, &[0, 1]).as_ref(), noise);
            let expected = refit.predict(pick(&kernel, &out).as_ref(), &vec![1.0; sites]).unwrap();
            for (site, &row) in out.iter().enumerate() {
                assert!((found.prediction.variance[row] - expected.variance[site]).abs() < 1e-11);
                assert!((found.prediction.mean.row(row) - expected.mean.row(site)).norm_max() < 1e-11);
                squares += (targets.row(row) - expected.mean.row(site)).squared_norm_l2();
            }
            log_density += whole.log_evidence() - refit.log_evidence();
        }
        assert!((found.mean_squared_error.value - squares / 24.0).abs() < 1e-11);
        assert!((found.log_density.value - log_density / examples as f64).abs() < 1e-10);
    }
    assert!(whole.leave_one_out(5).is_err() && whole.leave_one_out(0).is_err());
}

#[test]
fn class_scores_are_those_worked_out_by_hand() {
    let (labels, of_one) = ([1, 0, 0, 1], [0.95, 0.95, 0.25, 1.0]);
    let pairs: Vec<f64> = of_one.iter().flat_map(|&p| [1.0 - p, p]).collect();
    for scores in [ClassScores::of(&of_one, 1, &labels).unwrap(), ClassScores::of(&pairs, 2, &labels).unwrap()] {
        assert_eq!((scores.accuracy.value, &scores.predicted[..]), (0.75, &[1, 1, 0, 1][..]));
        assert!((scores.log_loss.value + (0.95f64 * 0.05 * 0.75).ln() / 4.0).abs() < 1e-14);
        assert!((scores.calibration_error.value - (0.25 + 0.9) / 4.0).abs() < 1e-14);
        let bins: Vec<_> = scores.bins.iter().map(|bin| (bin.range[0], bin.count, bin.accuracy.value)).collect();
        assert_eq!(bins, [(0.7, 1, 1.0), (0.9, 3, 2.0 / 3.0)]);
    }
    // One bin's gap is normal, of deviation √(p(1 − p)/n).
    let chance = ClassScores::of(&[0.8; 100], 1, &[1; 100]).unwrap().calibration_error_by_chance;
    assert!((chance - 0.04 * 2.0 / TAU.sqrt()).abs() < 1e-14);
    for (row, label) in [([0.5, 0.5], 2), ([0.5, 0.6], 0), ([f64::NAN, 1.0], 0), ([-0.5, 1.5], 0)] {
        assert!(ClassScores::of(&row, 2, &[label]).is_err());
    }
}

/// With K = diag(1, ε) and targets (1, √ε), any noise lowers the evidence, which is −ln 2π − 1 − ½ ln ε without it.
#[test]
fn the_noise_search_goes_as_low_as_the_least_eigenvalue_calls_for() {
    let least: f64 = 1e-12;
    let kernel = faer::mat![[1.0, 0.0], [0.0, least]];
    let targets = faer::mat![[1.0], [least.sqrt()]];
    for choose in [best_noise_var, best_scale_and_noise] {
        let best = choose(kernel.as_ref(), targets.as_ref()).unwrap();
        assert!((best.log_evidence + TAU.ln() + 1.0 + 0.5 * least.ln()).abs() < 1e-6, "{best:?}");
    }
    let singular = best_noise_var(Mat::full(2, 2, 1.0).as_ref(), Mat::full(2, 1, 1.0).as_ref()).unwrap();
    assert!(singular.warning().unwrap().contains("too large"), "{singular:?}");
    assert_eq!(fit(Mat::full(2, 2, 1.0).as_ref(), Mat::full(2, 1, 1.0).as_ref(), singular.noise_var).jitter(), 0.0);
}

/// The kernel 1 + x·x′ is regression on a line, whose 2 × 2 normal equations lose nothing to rounding.
#[test]
fn a_mean_is_accurate_or_rounding_is_reported() {
    let x: Vec<f64> = (0..20).map(|i| 0.37 * (f64::from(i) - 9.5)).collect();
    let targets = Mat::from_fn(20, 1, |i, _| 100.0 * (3.0 * x[i]).exp().sin());
    let kernel = Mat::from_fn(20, 20, |i, j| 1.0 + x[i] * x[j]);
    let x_test = 5.0;
    let cross = Mat::from_fn(20, 1, |i, _| 1.0 + x[i] * x_test);
    let diagonal = [1.0 + x_test * x_test];
    for (noise, is_spoilt) in [(1e-2, false), (1e-6, false), (1e-11, true)] {
        let posterior = fit(kernel.as_ref(), targets.as_ref(), noise);
        let found = posterior.predict(cross.as_ref(), &diagonal).unwrap();
        let rounding = posterior.rounding(cross.as_ref(), &diagonal, &found, 0.0).unwrap();
        let intercept = targets.sum() / (20.0 + noise);
        let slope =
            (0..20).map(|i| x[i] * targets[(i, 0)]).sum::<f64>() / (x.iter().map(|x| x * x).sum::<f64>() + noise);
        let error = (found.mean[(0, 0)] - intercept - slope * x_test).abs();
        assert_eq!(error > found.variance[0].sqrt(), is_spoilt, "{error} at noise {noise}");
        assert_eq!(rounding.warning().is_some(), is_spoilt, "{rounding:?} at noise {noise}");
        assert!(!is_spoilt || error < 4.0 * rounding.mean);
    }
}
