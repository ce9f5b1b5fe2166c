//! The README's chart: three panels of bars, one bar for each contender.

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::contenders::SNOWFLAKE;
use crate::measure::Ratios;

const NAMES: i32 = 150;
const PANEL: i32 = 240;
const ROW: i32 = 24;
const TOP: i32 = 66;

pub fn draw(path: &str, panels: [(&str, Ratios); 3]) -> Result<(), Box<dyn std::error::Error>> {
    let size = (NAMES + 3 * PANEL, TOP + ROW * panels[0].1.len() as i32 + 4);
    let canvas = SVGBackend::new(path, (size.0 as u32, size.1 as u32)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let label = |text: &str, size: u32, side: HPos, at: (i32, i32)| {
        let style = TextStyle::from(("sans-serif", size)).pos(Pos::new(side, VPos::Center));
        canvas.draw_text(text, &style, at)
    };
    label("Time against bigserial (shorter is better)", 20, HPos::Left, (NAMES, 16))?;
    for (left, (title, ratios)) in (0..).map(|panel| NAMES + panel * PANEL).zip(&panels) {
        label(title, 17, HPos::Left, (left, TOP - 22))?;
        let longest = ratios.iter().map(|(_, ratio)| *ratio).fold(0.0, f64::max);
        for (y, (name, ratio)) in (0..).map(|row| TOP + row * ROW).zip(ratios) {
            let right = left + (ratio / longest * f64::from(PANEL - 60)) as i32;
            let colour = if *name == SNOWFLAKE.name {
                RGBColor(0, 102, 204)
            } else {
                RGBColor(176, 184, 192)
            };
            canvas.draw(&Rectangle::new([(left, y - 8), (right, y + 8)], colour.filled()))?;
            label(&format!("{ratio:.2}×"), 16, HPos::Left, (right + 5, y))?;
            if left == NAMES {
                label(name, 16, HPos::Right, (NAMES - 8, y))?;
            }
        }
    }
    Ok(canvas.present()?)
}
