//! Numbers as text, with the digits that they deserve.

/// A share as a percentage with one decimal.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// Three significant digits, in scientific notation only when far from 1.
pub fn short(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size if (1e-3..1e5).contains(&size) => format!("{value:.*}", (2.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.2e}"),
    }
}

/// `value ± error`, to the error's second digit. An exact value has ten digits.
pub fn with_error(value: f64, error: f64) -> String {
    let magnitude = |x: f64| if x.is_normal() { x.abs().log10().floor() } else { 0.0 };
    if value == 0.0 && error == 0.0 || !value.is_finite() {
        return value.to_string();
    }
    let is_plain = |x: f64| (-4.0..=6.0).contains(&magnitude(x));
    let show = |x: f64, digits: f64| match is_plain(x) {
        true => format!("{x:.*}", (digits - magnitude(x)).max(0.0) as usize),
        false => format!("{x:.*e}", digits as usize),
    };
    if error == 0.0 {
        return show(value, 9.0);
    }
    if value.abs() < error && error.is_finite() && is_plain(error) {
        let decimals = (1.0 - magnitude(error)).max(0.0) as usize;
        // A value that rounds to 0 has no sign.
        let value = if value.abs() < 0.5 * 0.1f64.powi(decimals as i32) { 0.0 } else { value };
        return format!("{value:.decimals$} ± {error:.decimals$}");
    }
    let digits = (magnitude(value) - magnitude(error) + 1.0).clamp(1.0, 9.0);
    format!("{} ± {}", show(value, digits), show(error, 1.0))
}

/// `value` to so many decimals, never below it.
pub fn round_up(value: f64, decimals: usize) -> String {
    let nearest = format!("{value:.decimals$}");
    match nearest.parse::<f64>() {
        Ok(shown) if shown < value => format!("{:.decimals$}", shown + 0.1f64.powi(decimals as i32)),
        _ => nearest,
    }
}

/// A length of time, in the unit that suits it.
pub fn time_text(seconds: f64) -> String {
    match seconds {
        ..10.0 => format!("{seconds:.1} s"),
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        ..172_800.0 => format!("{:.1} h", seconds / 3600.0),
        _ => format!("{:.1} days", seconds / 86_400.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_has_the_digits_that_its_error_supports() {
        assert_eq!(with_error(-28.86123, 0.0061), "-28.8612 ± 0.0061");
        assert_eq!(with_error(1.23456e-9, 2.0e-11), "1.235e-9 ± 2.0e-11");
        assert_eq!(with_error(std::f64::consts::LN_2, 0.0), "0.6931471806");
        assert_eq!(with_error(0.096, 0.11), "0.10 ± 0.11");
        assert_eq!(with_error(-1e-9, 0.18), "0.00 ± 0.18");
        assert_eq!(with_error(1.5, f64::INFINITY), "1.5 ± inf");
        assert_eq!(with_error(f64::INFINITY, 0.0), "inf");
    }

    #[test]
    fn text_is_never_below_the_value() {
        for (value, text) in [(0.12341, "0.1235"), (0.25, "0.2500"), (0.25f64.next_up(), "0.2501"), (1e-9, "0.0001")] {
            assert_eq!(round_up(value, 4), text);
        }
    }
}
