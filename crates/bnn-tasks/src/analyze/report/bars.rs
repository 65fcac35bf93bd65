//! Shares between 0 and 1 as horizontal bars.

use maud::{PreEscaped, html};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::plot::{COLOURS, Drawn, FONT, WIDTH};

const ROW_HEIGHT: u32 = 48;
const AXIS_HEIGHT: u32 = 42;

/// Draws one bar for each `(name, share, error on each side, the share as text)`, over an axis labelled `axis`.
pub fn bars(rows: &[(&str, f64, f64, String)], axis: &str) -> Drawn {
    let mut svg = String::new();
    {
        let height = ROW_HEIGHT * rows.len() as u32 + AXIS_HEIGHT;
        let area = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin_left(14)
            .margin_right(14)
            .x_label_area_size(AXIS_HEIGHT)
            .build_cartesian_2d(0.0..1.0, rows.len() as f64..0.0)?;
        chart.configure_mesh().disable_mesh().label_style(FONT).x_labels(6).x_desc(axis).draw()?;
        let font = TextStyle::from(FONT).pos(Pos::new(HPos::Left, VPos::Center));
        let canvas = chart.plotting_area();
        for ((name, share, error, text), top) in rows.iter().zip((0..).map(f64::from)) {
            canvas.draw(&Text::new(format!("{name}: {text}"), (0.0, top + 0.22), &font))?;
            canvas.draw(&Rectangle::new([(0.0, top + 0.45), (*share, top + 0.85)], COLOURS[5].filled()))?;
            let ends = [share - error, share + error].map(|end| (end.clamp(0.0, 1.0), top + 0.65));
            canvas.draw(&PathElement::new(ends, BLACK.stroke_width(2)))?;
        }
        area.present()?;
    }
    let described: Vec<_> = rows.iter().map(|(name, .., text)| format!("{name}: {text}")).collect();
    Ok(html! { div role="img" aria-label=(described.join(", ")) { (PreEscaped(svg)) } })
}
