//! The normal distribution's three functions against each other, and seeded draws from it.

use bnn_numerics::{Z_95, fill_normal, integrate, normal_cdf, normal_density, normal_matrix, normal_quantile, stream};

#[test]
fn the_distribution_function_is_the_integral_of_the_density() {
    for x in [-3.0, 0.0, 0.7, 5.0] {
        assert!((integrate(&normal_density, &[-12.0, x], 1e-15) - normal_cdf(x)).abs() < 1e-13, "{x}");
    }
}

#[test]
fn the_quantile_inverts_the_distribution_function_to_rounding() {
    let far_tail = (4..=3000).map(|tenths| 10.0_f64.powf(-0.1 * f64::from(tenths)));
    let centre = (1..=500).map(|thousandths| 1e-3 * f64::from(thousandths));
    for probability in far_tail.chain(centre) {
        let x = normal_quantile(probability);
        let newton_step = (normal_cdf(x) - probability) / normal_density(x);
        assert!(newton_step.abs() < 8.0 * f64::EPSILON * x.abs().max(1.0), "{probability}: {newton_step}");
    }
    assert_eq!(normal_quantile(0.875), -normal_quantile(0.125));
    assert!((normal_quantile(0.975) - Z_95).abs() < 1e-15);
}

#[test]
fn a_normal_matrix_is_drawn_column_by_column() {
    let matrix = normal_matrix(&mut stream(0, "matrix", 0), 3, 2);
    let mut draws = [0.0; 6];
    fill_normal(&mut stream(0, "matrix", 0), &mut draws);
    assert_eq!([matrix.col_as_slice(0), matrix.col_as_slice(1)].concat(), draws);
}
