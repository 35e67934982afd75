//! Repeated measurements, their medians and spreads, and the targets for them.

use std::collections::BTreeMap;

use crate::process::Who;

pub struct Figures<K>(BTreeMap<K, Vec<f64>>);

impl<K> Default for Figures<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Figures<K> {
    pub fn add(&mut self, key: K, value: f64) {
        self.0.entry(key).or_default().push(value);
    }

    pub fn median(&self, key: &K) -> Option<f64> {
        kit::quantile(self.0.get(key)?.clone(), 0.5).ok()
    }

    /// The median, and half of the range as a share of it.
    pub fn cell(&self, key: &K) -> String {
        let (Some(values), Some(median)) = (self.0.get(key), self.median(key)) else { return String::new() };
        let range = values.iter().copied().fold(f64::MIN, f64::max) - values.iter().copied().fold(f64::MAX, f64::min);
        if values.len() == 1 || median == 0.0 {
            return rounded(median);
        }
        format!("{} ±{:.0}%", rounded(median), 50.0 * range / median)
    }
}

/// Three digits, which is more than the machine can repeat.
pub fn rounded(value: f64) -> String {
    if value == 0.0 {
        return "0".to_owned();
    }
    let digits = value.abs().log10().floor() as i32 + 1;
    let unit = 10_f64.powi(digits - 3);
    let text = format!("{:.*}", (3 - digits).max(0) as usize, (value / unit).round() * unit);
    match text.len().checked_sub(3).filter(|_| digits > 3) {
        Some(thousands) => format!("{},{}", &text[..thousands], &text[thousands..]),
        None => text,
    }
}

pub enum Goal {
    /// A ratio to the best of some others.
    AtLeast(f64, &'static [Who]),
    AtMost(f64, &'static [Who]),
    /// No more than some others' figures together.
    WithinSum(&'static [Who]),
    /// A bound on the library's own figure.
    Under(f64),
}

impl Goal {
    /// Judges the worse of the library and `serve`.
    pub fn verdict(&self, median: impl Fn(Who) -> Option<f64>) -> Option<String> {
        let (target, others) = match self {
            Self::AtLeast(target, others) | Self::AtMost(target, others) => (target, others),
            Self::WithinSum(others) => {
                let ratio = median(Who::Sealpost)? / others.iter().map(|who| median(*who)).sum::<Option<f64>>()?;
                let names: Vec<_> = others.iter().map(|who| name(*who)).collect();
                return Some(format!("{ratio:.2}× {} (≤ 1{})", names.join(" + "), missed(ratio <= 1.0)));
            }
            Self::Under(bound) => return Some(format!("(< {bound}{})", missed(median(Who::Sealpost)? < *bound))),
        };
        let sign = if matches!(self, Self::AtLeast(..)) { 1.0 } else { -1.0 };
        let merit = |who: &Who| Some((*who, sign * median(*who)?));
        let (_, ours) = [Who::Sealpost, Who::Serve].iter().filter_map(merit).min_by(|a, b| a.1.total_cmp(&b.1))?;
        let (best, theirs) = others.iter().filter_map(merit).max_by(|a, b| a.1.total_cmp(&b.1))?;
        let (ratio, relation) = (ours / theirs, if sign > 0.0 { "≥" } else { "≤" });
        Some(format!("{ratio:.2}× {} ({relation} {target}{})", name(best), missed(sign * ratio >= sign * target)))
    }
}

pub fn missed(is_met: bool) -> &'static str {
    if is_met { "" } else { ", **missed**" }
}

pub fn name(who: Who) -> &'static str {
    match who {
        Who::Sealpost => "sealpost",
        Who::Serve => "sealpost serve",
        Who::Templated => "sealpost with a template",
        Who::TenFields => "sealpost with ten fields",
        Who::Contracted => "sealpost with a contract",
        Who::Release => "release",
        Who::ReleaseServe => "release serve",
        Who::Limit => "limit",
        Who::Honker => "honker",
        Who::HonkerBatched => "honker batched",
        Who::Webhooksmith => "webhooksmith",
    }
}
