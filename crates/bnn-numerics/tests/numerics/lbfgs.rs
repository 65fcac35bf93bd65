//! The secant equation, and a descent to a known minimum.

use std::convert::Infallible;

use bnn_numerics::lbfgs::{InverseHessian, Point, Secant, minimise};

#[test]
fn the_inverse_hessian_takes_the_newest_change_to_its_step() {
    let initial = |vector: &[f64]| vec![2.0 * vector[0], 0.5 * vector[1], vector[2]];
    let mut inverse_hessian = InverseHessian::new(2);
    assert_eq!(inverse_hessian.apply(&[1.0; 3], initial), [2.0, 0.5, 1.0]);

    for step in [[1.0, 0.0, 2.0], [0.5, -1.0, 0.0], [0.3, 0.2, -0.7]] {
        let change = [3.0 * step[0] + step[1], step[0] + 2.0 * step[1], 5.0 * step[2]];
        inverse_hessian.update(Secant::new(step.to_vec(), change.to_vec()));
        let found = inverse_hessian.apply(&change, initial);
        assert!(found.iter().zip(step).all(|(found, step)| (found - step).abs() < 1e-14), "{found:?}");
    }
}

#[test]
fn the_descent_follows_rosenbrocks_valley_to_its_minimum() {
    let rosenbrock = |position: Vec<f64>| {
        let x = position[0];
        let height = position[1] - x * x;
        let value = (1.0 - x).powi(2) + 100.0 * height * height;
        let gradient = vec![-2.0 * (1.0 - x) - 400.0 * x * height, 200.0 * height];
        Ok::<_, Infallible>(Point { position, value, gradient })
    };
    let Ok(lowest) = minimise(vec![-1.2, 1.0], 500, 1e-20, rosenbrock);
    assert!(lowest.position.iter().all(|x| (x - 1.0).abs() < 1e-8), "{lowest:?}");
}

#[test]
fn an_error_of_the_function_ends_the_descent() {
    assert_eq!(minimise(vec![0.0], 10, 0.0, |_| Err("cancelled")).unwrap_err(), "cancelled");
}
