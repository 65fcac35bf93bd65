//! The experiment of Langford and Caruana (2002): errors and the bound along training, for six sample sizes.

use std::num::NonZeroU64;

use anyhow::{Context, Result};
use cnn_arch::{Architecture, Inputs, Silent};
use pac_bayes::{Examples, Method, Optimiser, Request, Settings, Training, certify, classify, train};
use plotters::coord::Shift;
use plotters::prelude::*;

use super::plot::{BLUE, FONT, GREEN, ORANGE};
use crate::problem::{PRESET, SIZES, draw};

const EPOCHS: usize = 1024;
const TEST_EXAMPLES: usize = 4000;
/// In the order of [`Point::figures`].
const CURVES: [(&str, RGBColor); 4] =
    [("train error", GREEN), ("test error", BLUE), ("stochastic network's test error", ORANGE), ("bound", BLACK)];

/// One network along training.
struct Point {
    epoch: usize,
    figures: [f64; 4],
}

fn examples(arch: &Architecture, m: usize) -> Result<(Examples, Inputs, Vec<usize>)> {
    let (values, classes) = draw(m, 0);
    let inputs = Inputs::new(arch.input(), values)?;
    Ok((Examples::new(arch, inputs.clone(), classes.clone())?, inputs, classes))
}

fn along_training(arch: &Architecture, m: usize, unseen: &Examples, draws: NonZeroU64) -> Result<Vec<Point>> {
    let ((examples, inputs, classes), mut training) = (examples(arch, m)?, Training::default());
    (training.optimiser, training.epochs, training.constant_rate) = (Optimiser::Sgd, Some(EPOCHS), true);
    let mut networks = Vec::new();
    let mut keep = |epoch: usize, weights: &[f64]| {
        if epoch.is_power_of_two() {
            networks.push((epoch, weights.to_vec()));
        }
    };
    train(arch, &examples, None, (training, 0), &mut keep, &Silent)?;
    let point = |(epoch, weights): (usize, Vec<f64>)| {
        let wrong = classify(arch, &weights, &inputs).iter().zip(&classes).filter(|(a, b)| **a != Some(**b)).count();
        let mut request = Request::new(Method::Sensitivity, Settings::default(), 0);
        (request.start, request.draws) = (Some(weights), Some(draws));
        let certificate = certify(arch, &examples, &request, None, &Silent)?.certificate;
        let test = certificate.test(arch, unseen, None, &Silent)?;
        Ok(Point { epoch, figures: [wrong as f64 / m as f64, test.mean, test.stochastic, certificate.claim.bound] })
    };
    networks.into_iter().map(point).collect()
}

fn panel(area: &DrawingArea<SVGBackend, Shift>, m: usize, points: &[Point]) -> Result<()> {
    let mut chart = ChartBuilder::on(area)
        .caption(format!("m = {m}"), FONT)
        .margin(14)
        .x_label_area_size(40)
        .y_label_area_size(34)
        .build_cartesian_2d(0..EPOCHS.ilog2(), 0.0..1.0)?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.08))
        .label_style(FONT)
        .x_labels(6)
        .y_labels(6)
        .x_label_formatter(&|power| (1_u32 << power).to_string())
        .x_desc("epochs")
        .draw()?;
    for (curve, (_, colour)) in CURVES.iter().enumerate() {
        let line = points.iter().map(|point| (point.epoch.ilog2(), point.figures[curve]));
        chart.draw_series(LineSeries::new(line, colour.stroke_width(2)))?;
    }
    Ok(())
}

/// Also prints the page's table. Each bound rests on `draws` trials.
pub fn picture(draws: NonZeroU64) -> Result<String> {
    let (arch, mut svg) = (Architecture::preset(PRESET)?, String::new());
    let unseen = examples(&arch, TEST_EXAMPLES)?.0;
    {
        let page = SVGBackend::with_string(&mut svg, (960, 640)).into_drawing_area();
        page.fill(&WHITE)?;
        let (legend, panels) = page.split_vertically(36);
        for ((name, colour), left) in CURVES.into_iter().zip([150, 290, 430, 710]) {
            legend.draw(&PathElement::new([(left, 20), (left + 24, 20)], colour.stroke_width(3)))?;
            legend.draw(&Text::new(name, (left + 30, 14), FONT))?;
        }
        println!("| m | epoch of the least bound | {} |", CURVES.map(|curve| curve.0).join(" | "));
        println!("{}|", "| ---: ".repeat(6));
        for (area, m) in panels.split_evenly((2, 3)).iter().zip(SIZES) {
            let points = along_training(&arch, m, &unseen, draws)?;
            panel(area, m, &points)?;
            let best = points.iter().min_by(|a, b| a.figures[3].total_cmp(&b.figures[3])).context("no epochs")?;
            let [train, test, stochastic, bound] = best.figures;
            let bound = (bound * 1e3).ceil() / 1e3;
            println!("| {m} | {} | {train:.3} | {test:.3} | {stochastic:.3} | {bound:.3} |", best.epoch);
        }
        page.present()?;
    }
    Ok(svg)
}
