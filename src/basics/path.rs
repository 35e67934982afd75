//! Paths into JSON, as settings write them: `data.customer.id`, `data.lines.0.sku` or `data.lines[0].sku`.
//!
//! Values stay as text, so that no tree is built and long numbers keep their digits.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

pub(crate) type Fields<'a> = BTreeMap<String, &'a RawValue>;

pub(crate) fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.split('.')
}

/// The steps that follow `root`. `None` if the path starts with another name, or a step is empty.
pub(crate) fn parse(root: &str, path: &str) -> Option<Vec<String>> {
    let mut steps = steps(path);
    steps.next().filter(|first| *first == root)?;
    steps.map(|step| (!step.is_empty()).then(|| step.to_owned())).collect()
}

/// The JSON at `path` within `json`.
pub(crate) fn find<'a>(json: &'a str, path: &[impl AsRef<str>]) -> Option<&'a str> {
    path.iter().try_fold(json.trim_start(), |parent, step| child(parent, step.as_ref()))
}

fn child<'a>(parent: &'a str, step: &str) -> Option<&'a str> {
    if parent.starts_with('[') {
        Some(serde_json::from_str::<Vec<&RawValue>>(parent).ok()?.get(step.parse::<usize>().ok()?)?.get())
    } else {
        field(&serde_json::from_str(parent).ok()?, step)
    }
}

/// A name with brackets is first taken as it stands, since forms have such names.
pub(crate) fn field<'a>(fields: &Fields<'a>, step: &str) -> Option<&'a str> {
    if let Some(value) = fields.get(step) {
        return Some(value.get());
    }
    let (name, index) = step.strip_suffix(']')?.rsplit_once('[')?;
    child(field(fields, name)?, index)
}

/// A string's text, or a number's digits.
pub(crate) fn text(json: &str) -> Option<String> {
    if json.starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
        Some(json.to_owned())
    } else {
        serde_json::from_str(json).ok()
    }
}
