//! The race as bars, in an SVG that reads on a light page and on a dark one.

use crate::figures::{Figures, name, rounded};
use crate::process::Who;
use crate::race::Load;

const PANEL: (usize, usize) = (420, 150);
const LONGEST_BAR: f64 = 230.0;

pub fn svg(results: &[(&Load, Figures<(usize, Who)>)]) -> String {
    // Bars say "longer is better", so only rates are drawn.
    let rates =
        results.iter().filter(|(load, _)| load.rows[0].contains("/s") && load.contestants.contains(&Who::Limit));
    let panels: Vec<_> = rates.enumerate().map(|(place, (load, figures))| panel(place, load, figures)).collect();
    let (width, height) = (2 * PANEL.0, panels.len().div_ceil(2) * PANEL.1 + 10);
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' rx='8' fill='#fff'/>\n{}</svg>\n",
        panels.concat()
    )
}

fn panel(place: usize, load: &Load, figures: &Figures<(usize, Who)>) -> String {
    let drawn = load.contestants.iter().filter(|who| !who.is_release());
    let bars: Vec<_> = drawn.filter_map(|&who| Some((who, figures.median(&(0, who))?))).collect();
    let most = bars.iter().map(|(_, rate)| *rate).fold(0.0, f64::max);
    let rows = bars.iter().enumerate().map(|(row, &(who, rate))| {
        let (y, length) = (36 + 18 * row, (LONGEST_BAR * rate / most).max(1.0));
        let colour = match who {
            Who::Sealpost | Who::Serve => "#1f6feb",
            Who::Limit => "#d0d7de",
            _ => "#6e7781",
        };
        format!(
            "<text x='114' y='{0}' text-anchor='end'>{1}</text><rect x='120' y='{y}' width='{length:.0}' height='13' \
             fill='{colour}'/><text x='{2:.0}' y='{0}'>{3}</text>\n",
            y + 11,
            if who == Who::Limit && load.rows[0].starts_with("inbox") { "a sync each" } else { name(who) },
            length + 126.0,
            rounded(rate),
        )
    });
    let (x, y) = (place % 2 * PANEL.0, place / 2 * PANEL.1);
    let title = format!("<text x='16' y='26' font-weight='bold'>{}</text>", load.rows[0]);
    format!("<g transform='translate({x} {y})'>{title}\n{}</g>\n", rows.collect::<String>())
}
