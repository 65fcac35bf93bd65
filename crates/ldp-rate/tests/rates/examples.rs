//! The four example networks, against counted simulation.

use std::f64::consts::LN_10;

use cnn_arch::{Architecture, Inputs, Silent};
use faer::MatRef;
use gp_kernel::{SimulationOptions, simulate};
use ldp_rate::{BuiltinStatistic, Event, Side, Statistic, last_kernel_rate, tail, tail_by_width};

use crate::support::{inputs, limit, quick};

fn examples() -> impl Iterator<Item = (Architecture, Inputs)> {
    [("circular-1d", 1), ("pooled-1d", 1), ("zero-pad-2d", 1), ("dense", 3)].into_iter().map(|(name, count)| {
        let arch = Architecture::preset(name).unwrap();
        let x = inputs(&arch, count);
        (arch, x)
    })
}

#[test]
fn the_rate_is_zero_at_the_limit_and_positive_elsewhere() {
    for (arch, x) in examples() {
        let mut options = quick(0);
        options.effort = 0.3;
        let rate =
            |factor: f64| last_kernel_rate(&arch, &x, (limit(&arch, &x) * factor).as_ref(), options, &Silent).unwrap();
        assert_eq!(rate(1.0).value, 0.0);
        for found in [rate(0.8), rate(1.2)] {
            assert!(found.value.is_finite() && found.value > 3.0 * found.std_error, "{found:?}");
        }
    }
}

#[test]
fn tails_agree_with_counted_simulation() {
    const DRAWS: usize = 20_000;
    for (arch, x) in examples() {
        let (arch, size) = (arch.with_width(10).unwrap(), arch.output().sites() * x.count());
        let mut options = SimulationOptions::new(DRAWS, 1);
        options.keep_kernels = true;
        let kernels = simulate(&arch, &x, options, &Silent).unwrap().kernels;
        for (statistic, side) in [
            (BuiltinStatistic::Trace, Side::Below),
            (BuiltinStatistic::Entry(0, 1), Side::Above),
            (BuiltinStatistic::Correlation(0, 2), Side::Below),
            (BuiltinStatistic::TopEigenvalue, Side::Above),
        ] {
            let value = |kernel| statistic.value(MatRef::from_row_major_slice(kernel, size, size));
            let mut values: Vec<f64> = kernels.chunks_exact(size * size).map(value).collect();
            values.sort_by(f64::total_cmp);
            // The threshold that 400 of the draws pass, so that the count is known to 5%.
            let threshold = values[if side == Side::Below { 399 } else { DRAWS - 400 }];
            let found = tail(&arch, &x, Event::new(&statistic, side, threshold), quick(0), &Silent).unwrap();
            let (error, allowed) =
                (found.log10_probability - 0.02_f64.log10(), found.log10_std_error.hypot(0.05 / LN_10));
            assert!(error.abs() < 4.0 * allowed && found.log10_std_error < 0.05, "{statistic:?}: {found:?}");
        }
    }
}

#[test]
fn the_log_probability_over_the_width_approaches_the_rate() {
    for (arch, x) in examples() {
        let threshold = 2.5 * BuiltinStatistic::Trace.value(limit(&arch, &x).as_ref());
        let event = Event::new(&BuiltinStatistic::Trace, Side::Above, threshold);
        let tails = tail_by_width(&arch, &x, event, &[8, 32, 128, 512], quick(0), &Silent).unwrap();
        let excess: Vec<f64> = tails
            .iter()
            .map(|tail| -tail.log10_probability * LN_10 / tail.width as f64 / tail.rate.value - 1.0)
            .collect();
        // The factor before the exponential is a power of n, so the excess falls as ln(n)/n.
        assert!(
            excess.windows(2).all(|pair| 0.0 < pair[1] && pair[1] < 0.5 * pair[0]) && excess[3] < 0.1,
            "{excess:?}"
        );
    }
}
