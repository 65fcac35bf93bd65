//! A square matrix as a grid of colours.

use maud::{PreEscaped, html};
use plotters::prelude::*;

use super::plot::{Drawn, FONT, WIDTH};
use crate::numbers::short;

const HEIGHT: u32 = 340;
const SCALE_WIDTH: u32 = 72;
const SCALE_STEPS: usize = 32;

/// Draws `rows` from the top down, with a colour scale. Both axes are labelled `axis`.
pub fn heatmap(rows: &[Vec<f64>], axis: &str) -> Drawn {
    let low = rows.iter().flatten().copied().fold(f64::INFINITY, f64::min);
    let high = rows.iter().flatten().copied().fold(f64::NEG_INFINITY, f64::max);
    let share = |value: f64| if high > low { (value - low) / (high - low) } else { 0.5 };
    let size = rows.len() as f64;
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (WIDTH, HEIGHT)).into_drawing_area();
        let (grid, scale) = area.split_horizontally(WIDTH - SCALE_WIDTH);
        let mut chart = ChartBuilder::on(&grid)
            .margin(8)
            .x_label_area_size(42)
            .y_label_area_size(44)
            .build_cartesian_2d(0.0..size, size..0.0)?;
        let whole = |tick: &f64| if tick.fract() == 0.0 { tick.to_string() } else { String::new() };
        chart
            .configure_mesh()
            .disable_mesh()
            .label_style(FONT)
            .x_label_formatter(&whole)
            .y_label_formatter(&whole)
            .x_desc(axis)
            .y_desc(axis)
            .draw()?;
        for (i, row) in rows.iter().enumerate() {
            chart.draw_series(row.iter().enumerate().map(|(j, &value)| {
                let (x, y) = (j as f64, i as f64);
                Rectangle::new([(x, y), (x + 1.0, y + 1.0)], colour(share(value)).filled())
            }))?;
        }

        let mut chart = ChartBuilder::on(&scale)
            .margin_top(8)
            .margin_bottom(50)
            .right_y_label_area_size(SCALE_WIDTH - 12)
            .build_cartesian_2d(0.0..1.0, 0.0..1.0)?;
        let value = |share: &f64| short(low + share * (high - low));
        chart.configure_mesh().disable_mesh().label_style(FONT).y_labels(3).y_label_formatter(&value).draw()?;
        chart.draw_series((0..SCALE_STEPS).map(|step| {
            let [from, to] = [step, step + 1].map(|step| step as f64 / SCALE_STEPS as f64);
            Rectangle::new([(0.0, from), (1.0, to)], colour(0.5 * (from + to)).filled())
        }))?;
        area.present()?;
    }
    Ok(html! { div.heatmap role="img" aria-label={ "a matrix over " (axis) } { (PreEscaped(svg)) } })
}

/// From near white to dark blue, so that the order survives printing in grey.
fn colour(share: f64) -> RGBColor {
    let blend = |light: f64, dark: f64| (light + share * (dark - light)).round() as u8;
    RGBColor(blend(247.0, 4.0), blend(251.0, 48.0), blend(255.0, 112.0))
}
