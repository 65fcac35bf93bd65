//! The `gp` bound on the digits as the sample grows, beside the errors that it stands above.

use anyhow::Result;

use super::plot::{Axis, BLUE, GREEN, INK, Mark, Plot, Series};
use super::runs::{Runs, number};

const SIZES: [usize; 6] = [100, 200, 350, 500, 1000, 1500];
/// The images from this one on are in no sample, and measure the test error.
const FIRST_TEST_IMAGE: usize = 1500;

pub fn picture(runs: &Runs) -> Result<String> {
    let digits = runs.digits()?;
    runs.write_table("x-test.csv", &digits.images[FIRST_TEST_IMAGE..])?;
    runs.write_table("y-test.csv", &digits.labels[FIRST_TEST_IMAGE..])?;
    let mut certificates = Vec::new();
    for m in SIZES {
        runs.write_table("x.csv", &digits.images[..m])?;
        runs.write_table("y.csv", &digits.labels[..m])?;
        certificates.push(runs.bnn(
            "certify --method gp --arch digits --tries 16 --x x.csv --y y.csv --x-test x-test.csv --y-test y-test.csv",
        )?);
    }
    let mut series = Vec::new();
    for (key, name, colour) in
        [("bound", "bound", INK), ("test_error", "test error", BLUE), ("empirical_error", "error on the sample", GREEN)]
    {
        let points = SIZES.iter().zip(&certificates).map(|(&m, certificate)| Ok((m as f64, number(certificate, key)?)));
        series.push(Series::new(name, colour, Mark::JoinedDots, points.collect::<Result<_>>()?));
    }
    let x = Axis { label: "certified examples m", range: 0.0..1600.0 };
    let y = Axis { label: "error of the stochastic classifier", range: 0.0..1.0 };
    Plot { x, y, series }.to_svg()
}
