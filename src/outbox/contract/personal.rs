//! Takes personal fields out of a payload. It works on the text, so that every other byte stays as it was.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::fields::{self, ROOT};
use crate::outbox::template::VARIABLES;
use crate::tables::forwarded::DataIn;
use crate::text::excerpt;
use crate::{Error, Result, json, limits, path};

/// Refuses a path that names no field, since it would withhold nothing.
pub(super) fn check(paths: &[String], schemas: &BTreeMap<u32, Value>) -> Result<()> {
    let known = nameable(schemas.values());
    let Some(path) = paths.iter().find(|path| !is_among(path, &known)) else { return Ok(()) };
    Err(Error::invalid(
        format!("personal names {:?}, which none of its schemas has", excerpt(path.as_bytes())),
        format!("correct it, or add the field to a schema; they have: {}", excerpt(known.join(", ").as_bytes())),
    ))
}

/// The fields of these schemas that a personal path can name.
pub(crate) fn nameable<'a>(schemas: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    let mut paths: Vec<_> = schemas.into_iter().flat_map(|schema| fields::of(schema).into_keys()).collect();
    paths.retain(|path| !path.contains("[\"") && path.contains('.'));
    paths.sort();
    paths.dedup();
    paths
}

/// A list's `[]` may be left out of a path.
pub(crate) fn is_among(path: &str, known: &[String]) -> bool {
    known.iter().any(|field| steps(field).eq(steps(path)))
}

/// Whether `field` is one of `paths`, or inside one.
pub(crate) fn covers(paths: &[String], field: &str) -> bool {
    paths.iter().any(|path| steps(path).eq(steps(field).take(steps(path).count())))
}

fn steps(path: &str) -> impl Iterator<Item = &str> {
    path::steps(path).map(|step| step.trim_end_matches("[]"))
}

/// What is left of each path that starts with this name.
fn below<'a>(paths: &[&'a [&'a str]], name: &str) -> Vec<&'a [&'a str]> {
    paths
        .iter()
        .filter_map(|path| path.split_first().filter(|(first, _)| **first == name))
        .map(|(_, rest)| rest)
        .collect()
}

/// The payload without these fields. `None` if it is not JSON, in which they cannot be found.
///
/// A `forwarded` body loses them both at its top and under its `data`, since a provider's may look like an envelope,
/// or have a `data` of its own that the contract's author meant. An envelope keeps its own fields.
pub(crate) fn withhold(payload: &[u8], paths: &[String], forwarded: Option<DataIn>) -> Option<Vec<u8>> {
    let paths: Vec<Vec<_>> = paths.iter().map(|path| steps(path).collect()).collect();
    let whole: Vec<_> = paths.iter().map(Vec::as_slice).collect();
    let mut places = below(&whole, ROOT);
    if forwarded == Some(DataIn::Envelope) {
        places.retain(|path| !matches!(path, [name] if VARIABLES.contains(name)));
    }
    places.extend(forwarded.map_or(Vec::new(), |_| whole));
    rewrite(payload, &places, None)
}

/// A payload, or an envelope around one, with `mask` in place of the values of these fields.
#[cfg(feature = "dashboard")]
pub(crate) fn mask(body: &[u8], paths: &[String], mask: &str) -> Option<Vec<u8>> {
    let paths: Vec<Vec<_>> = paths.iter().map(|path| steps(path).collect()).collect();
    let whole: Vec<_> = paths.iter().map(Vec::as_slice).collect();
    rewrite(body, &[below(&whole, ROOT), whole].concat(), Some(mask))
}

/// The texts and numbers in these fields of a payload.
pub(crate) fn values(payload: &[u8], paths: &[String]) -> Vec<String> {
    fn within(value: &Value, field: &str, paths: &[String]) -> Vec<String> {
        match value {
            Value::Object(fields) => {
                fields.iter().flat_map(|(name, it)| within(it, &format!("{field}.{name}"), paths)).collect()
            }
            Value::Array(items) => items.iter().flat_map(|item| within(item, field, paths)).collect(),
            Value::String(text) if covers(paths, field) => vec![text.clone()],
            Value::Number(number) if covers(paths, field) => vec![number.to_string()],
            _ => Vec::new(),
        }
    }
    if paths.is_empty() {
        return Vec::new();
    }
    within(&serde_json::from_slice(payload).unwrap_or_default(), ROOT, paths)
}

fn rewrite(payload: &[u8], paths: &[&[&str]], mask: Option<&str>) -> Option<Vec<u8>> {
    if json::is_deeper_than(payload, limits::MESSAGE_DEPTH) {
        return None;
    }
    let text = str::from_utf8(payload).ok()?;
    let value = serde_json::from_str::<&RawValue>(text).ok()?.get();
    let start = offset(value, text);
    let mut written = String::with_capacity(text.len());
    written.push_str(&text[..start]);
    write(value, paths, mask, &mut written)?;
    written.push_str(&text[start + value.len()..]);
    Some(written.into_bytes())
}

/// A path passes through a list to each of its items.
fn write(value: &str, paths: &[&[&str]], mask: Option<&str>, written: &mut String) -> Option<()> {
    let children: Vec<(Vec<&[&str]>, &RawValue)> = match value.as_bytes().first() {
        Some(b'{') if !paths.is_empty() => {
            let members = serde_json::from_str::<Members<'_>>(value).ok()?.0.into_iter();
            members.map(|(name, child)| (below(paths, &name), child)).collect()
        }
        Some(b'[') if !paths.is_empty() => {
            let items = serde_json::from_str::<Vec<&RawValue>>(value).ok()?.into_iter();
            items.map(|item| (paths.to_vec(), item)).collect()
        }
        _ => {
            written.push_str(value);
            return Some(());
        }
    };
    written.push_str(&value[..1]);
    let (mut at, mut has_kept_one) = (1, false);
    for (index, (paths, child)) in children.into_iter().enumerate() {
        let start = offset(child.get(), value);
        // The comma, the name and the white space before this value.
        let lead = &value[at..start];
        at = start + child.get().len();
        let is_personal = paths.iter().any(|path| path.is_empty());
        if is_personal && mask.is_none() {
            continue;
        }
        written.push_str(if index > 0 && !has_kept_one { lead.split_once(',')?.1 } else { lead });
        has_kept_one = true;
        match mask.filter(|_| is_personal) {
            Some(mask) => written.push_str(mask),
            None => write(child.get(), &paths, mask, written)?,
        }
    }
    written.push_str(&value[at..]);
    Some(())
}

/// Where a slice of `whole` starts.
fn offset(part: &str, whole: &str) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

/// An object's members in order. A map would hide all but one of those that share a name.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
