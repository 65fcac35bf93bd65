//! Each layer has a whole number of channels, at any width.

use std::f64::consts::LN_10;

use cnn_arch::Silent;
use gp_kernel::{SimulationOptions, simulate};
use ldp_rate::{BuiltinStatistic, Event, Side, Tolerance, tail, width};

use crate::support::{dense, inputs, limit, network, quick};

#[test]
fn a_narrow_layer_keeps_its_channels_beside_a_very_wide_one() {
    const WIDE: usize = 40_000;
    for widths in [[2, WIDE], [WIDE, 2]] {
        let arch = dense(2, &widths, "identity");
        let x = inputs(&arch, 1);
        for ratio in [0.5, 1.0, 12.0] {
            // Two channels make an exponential variable. The wide layer's variance of 2/n shifts its tail a little.
            let log_truth = -ratio + (ratio * ratio - 2.0 * ratio) / WIDE as f64;
            let event = Event::new(&BuiltinStatistic::Trace, Side::Above, ratio * limit(&arch, &x)[(0, 0)]);
            let found = tail(&arch, &x, event, quick(0), &Silent).unwrap();
            assert!(found.doubts.is_empty(), "{found:?}");
            assert!((found.log10_probability - log_truth / LN_10).abs() < 4.0 * found.log10_std_error, "{found:?}");
            assert!(found.log10_std_error < 0.1, "{found:?}");
        }
    }
}

#[test]
fn the_width_holds_at_every_larger_width() {
    const DRAWS: usize = 40_000;
    const PROBABILITY: f64 = 0.05;
    // Most narrow and deep ReLU networks are dead, so they seldom triple their variance. Wider ones do so more often.
    let arch = dense(2, &[8; 5], "relu");
    let x = inputs(&arch, 1);
    let threshold = 3.0 * limit(&arch, &x)[(0, 0)];
    let errors_above_request = |n: usize| {
        let mut options = SimulationOptions::new(DRAWS, 1);
        options.keep_kernels = true;
        let kernels = simulate(&arch.with_width(n).unwrap(), &x, options, &Silent).unwrap().kernels;
        let share = kernels.iter().filter(|&&kernel| kernel > threshold).count() as f64 / DRAWS as f64;
        (share - PROBABILITY) / (PROBABILITY * (1.0 - PROBABILITY) / DRAWS as f64).sqrt()
    };
    assert!(errors_above_request(1) < -4.0 && errors_above_request(16) > 4.0);

    let tolerance = Tolerance::Relative(2.0);
    let found = width(&arch, &x, &BuiltinStatistic::Trace, tolerance, PROBABILITY, quick(0), &Silent).unwrap();
    let (n, slack) = (found.width as usize, (4.0 * found.std_error).ceil() as usize);
    assert!(found.doubts.is_empty() && n > 16 + slack, "{found:?}");
    assert!(errors_above_request(n + slack) < 4.0 && errors_above_request(n - slack - 1) > -4.0, "{found:?}");
}

#[test]
fn a_wide_layer_does_not_blur_the_steps_of_a_narrow_one() {
    // The inputs are 60° apart, so each sign agrees with probability 2/3. The entry passes 0.56 only if all four do.
    let truth = 4.0 * (2.0_f64 / 3.0).log10();
    for (wide, is_drawn) in [(20_000, true), (10_000_000, false)] {
        let layers = format!(
            "{{type='dense', channels=4}}, {{type='sign'}}, {{type='dense', channels={wide}}}, {{type='dense', channels=1}}"
        );
        let (arch, x) = network("channels=2, shape=[]", &layers, &[1.0, 0.0, 0.5, 0.75_f64.sqrt()]);
        let found = tail(&arch, &x, Event::new(&BuiltinStatistic::Entry(0, 1), Side::Above, 0.56), quick(0), &Silent);
        let found = found.unwrap();
        let is_right = (found.log10_probability - truth).abs() < 4.0 * found.log10_std_error;
        assert!(if is_drawn { is_right } else { !found.doubts.is_empty() }, "{found:?}");
    }
}
