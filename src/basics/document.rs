//! A message's body, parsed just far enough to pick a few values out of it.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::path::{self, Fields};
use crate::{json, limits};

/// The JSON that a body carries.
pub(crate) fn json_of<'a>(content_type: Option<&str>, body: &'a [u8]) -> Cow<'a, [u8]> {
    if is_form(content_type, body) { json_of_form(body).into() } else { without_bom(body).into() }
}

fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

pub(crate) fn is_form(content_type: Option<&str>, body: &[u8]) -> bool {
    // `curl -d` calls everything a form.
    content_type.is_some_and(|name| name.starts_with("application/x-www-form-urlencoded"))
        && !matches!(without_bom(body).trim_ascii_start().first(), Some(b'{' | b'['))
}

/// A form carries its JSON in `payload`, as GitHub's do, or else stands for an object.
pub(crate) fn json_of_form(body: &[u8]) -> Vec<u8> {
    let mut fields: serde_json::Map<_, _> =
        form_urlencoded::parse(without_bom(body)).map(|(name, value)| (name.into_owned(), value.into())).collect();
    match fields.remove("payload") {
        Some(serde_json::Value::String(payload)) => payload.into_bytes(),
        _ => serde_json::Value::Object(fields).to_string().into_bytes(),
    }
}

/// The top-level fields of a body.
#[derive(Default)]
pub(crate) struct Document<'a>(Fields<'a>);

impl<'a> Document<'a> {
    /// The error says what is wrong and quotes nothing.
    pub(crate) fn parse(text: &'a [u8]) -> Result<Self, String> {
        if json::is_deeper_than(text, limits::MESSAGE_DEPTH) {
            return Err(format!("the body is nested more than {} levels deep", limits::MESSAGE_DEPTH));
        }
        let parsed = if text.trim_ascii_start().starts_with(b"{") {
            serde_json::from_slice(text).map(Self)
        } else {
            serde_json::from_slice::<&RawValue>(text).map(|_| Self::default())
        };
        parsed.map_err(|error| format!("the body is not JSON: {error}"))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(crate) fn field(&self, name: &str) -> Option<&'a str> {
        path::field(&self.0, name)
    }

    /// The string or number at a path.
    pub(crate) fn text_at(&self, steps: &[impl AsRef<str>]) -> Option<String> {
        let (first, rest) = steps.split_first()?;
        path::text(path::find(self.field(first.as_ref())?, rest)?)
    }
}
