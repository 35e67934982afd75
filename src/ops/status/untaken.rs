//! Events that no endpoint takes. That fails nothing and may be meant, so it is a trouble only where it looks like a slip.

use super::Status;
use crate::ops::report::Reporter;
use crate::pattern;

const NAMED: usize = 5;
/// The letters by which a typo differs from what was meant.
const TYPO_LETTERS: usize = 2;

/// The types that were emitted, and that no endpoint takes as the endpoints are now.
pub(super) fn types(status: &Status, reporter: &Reporter<'_>) -> Vec<String> {
    let unwanted = status.types.iter().filter(|(_, figures)| figures.unwanted > 0).map(|(name, _)| name);
    unwanted.filter(|name| reporter.recipients(name, None).is_empty()).cloned().collect()
}

pub(super) fn describe(status: &Status, reporter: &Reporter<'_>) -> Option<String> {
    let untaken = Some(&status.untaken_types).filter(|types| !types.is_empty())?;
    if status.endpoints.is_empty() {
        let named = untaken[..untaken.len().min(NAMED)].join(", ");
        return Some(format!("no endpoint takes {named}. Add one, then replay what it missed"));
    }
    let endpoints = reporter.endpoints.values().filter_map(|info| info.endpoint.as_ref());
    let mut patterns = endpoints.flat_map(|it| it.settings.types.iter().map(move |wanted| (&it.name, wanted)));
    patterns.find_map(|(name, wanted)| {
        let is_unmatched = !status.types.keys().any(|event_type| pattern::matches(wanted, event_type));
        let meant = untaken.iter().find(|event_type| is_unmatched && nearly_matches(wanted, event_type))?;
        Some(format!(
            "no endpoint takes {meant}. {name} asks for “{wanted}”, which no event has had. If that is a typo, correct it, \
             then replay what it missed"
        ))
    })
}

fn nearly_matches(wanted: &str, event_type: &str) -> bool {
    let (wanted, event_type) = (wanted.to_lowercase(), event_type.to_lowercase());
    // So few letters as a typo are near to anything.
    let is_near = |a: &str, b: &str| a.len() > 2 * TYPO_LETTERS && strsim::osa_distance(a, b) <= TYPO_LETTERS;
    let mut cuts = event_type.char_indices().map(|(at, _)| event_type.split_at(at));
    match wanted.split_once('*') {
        // A first word alone, where "order.*" was meant, is a slip too.
        None => is_near(&wanted, &event_type) || event_type.starts_with(&wanted),
        Some((start, end)) => cuts.any(|(first, last)| is_near(start, first) || start.is_empty() && is_near(end, last)),
    }
}
