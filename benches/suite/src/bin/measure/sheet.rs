//! A table of sealpost's own figures, some with a bound.

use std::fmt;

use crate::figures::{Figures, missed};

#[derive(Default)]
pub struct Sheet {
    rows: Vec<(String, Option<Bound>)>,
    figures: Figures<String>,
}

#[derive(Clone, Copy)]
enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

impl Sheet {
    pub fn note(&mut self, what: &str, value: f64) {
        self.add(what, None, value);
    }

    pub fn at_most(&mut self, what: &str, bound: f64, value: f64) {
        self.add(what, Some(Bound::AtMost(bound)), value);
    }

    pub fn at_least(&mut self, what: &str, bound: f64, value: f64) {
        self.add(what, Some(Bound::AtLeast(bound)), value);
    }

    fn add(&mut self, what: &str, bound: Option<Bound>, value: f64) {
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
            let target = match bound.zip(self.figures.median(what)) {
                Some((Bound::AtMost(bound), median)) => format!("≤ {bound}{}", missed(median <= bound)),
                Some((Bound::AtLeast(bound), median)) => format!("≥ {bound}{}", missed(median >= bound)),
                None => String::new(),
            };
            writeln!(f, "| {what} | {} | {target} |", self.figures.cell(what))?;
        }
        Ok(())
    }
}
