//! A table of sealpost's own figures, some with a bound.

use std::fmt;

use crate::figures::{Figures, missed};

#[derive(Default)]
pub struct Sheet {
    rows: Vec<(String, Option<f64>)>,
    figures: Figures<String>,
}

impl Sheet {
    pub fn note(&mut self, what: &str, value: f64) {
        self.add(what, None, value);
    }

    pub fn at_most(&mut self, what: &str, bound: f64, value: f64) {
        self.add(what, Some(bound), value);
    }

    fn add(&mut self, what: &str, bound: Option<f64>, value: f64) {
        if self.rows.iter().all(|(known, _)| known != what) {
            self.rows.push((what.to_owned(), bound));
        }
        self.figures.add(what.to_owned(), value);
    }
}

impl fmt::Display for Sheet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| measure | figure | target |\n|---|--:|---|")?;
        for (what, bound) in &self.rows {
            let verdict = bound.zip(self.figures.median(what));
            let target =
                verdict.map_or(String::new(), |(bound, median)| format!("≤ {bound}{}", missed(median <= bound)));
            writeln!(f, "| {what} | {} | {target} |", self.figures.cell(what))?;
        }
        Ok(())
    }
}
