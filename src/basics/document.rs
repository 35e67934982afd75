//! A message's body, parsed just far enough to pick a few values out of it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::{json, limits};

/// The JSON that a body carries. A form carries it in `payload`, as GitHub's do, or else stands for an object.
pub(crate) fn json_of<'a>(content_type: Option<&str>, body: &'a [u8]) -> Cow<'a, [u8]> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let is_form = content_type.is_some_and(|name| name.starts_with("application/x-www-form-urlencoded"));
    // `curl -d` calls everything a form.
    if !is_form || matches!(body.trim_ascii_start().first(), Some(b'{' | b'[')) {
        return body.into();
    }
    let mut fields: serde_json::Map<_, _> =
        form_urlencoded::parse(body).map(|(name, value)| (name.into_owned(), value.into())).collect();
    match fields.remove("payload") {
        Some(serde_json::Value::String(payload)) => payload.into_bytes().into(),
        _ => serde_json::Value::Object(fields).to_string().into_bytes().into(),
    }
}

/// The version and the JSON that an event's contract is about. `forwarded_as` is the content type of an event that
/// passes a message on.
pub(crate) fn data_of<'a>(version: u32, forwarded_as: Option<&str>, payload: &'a [u8]) -> (u32, Cow<'a, [u8]>) {
    match forwarded_as.and_then(|_| Envelope::parse(payload)) {
        Some(inside) => (inside.version, inside.data.get().as_bytes().into()),
        None => (version, json_of(forwarded_as, payload)),
    }
}

/// What tells sealpost's own envelope from other bodies, and what is inside it.
#[derive(Deserialize)]
pub(crate) struct Envelope<'a> {
    #[serde(rename = "origin")]
    _origin: IgnoredAny,
    #[serde(rename = "timestamp")]
    _timestamp: IgnoredAny,
    pub(crate) version: u32,
    #[serde(borrow)]
    pub(crate) data: &'a RawValue,
}

impl<'a> Envelope<'a> {
    pub(crate) fn parse(body: &'a [u8]) -> Option<Self> {
        // serde would also read a list as a struct.
        serde_json::from_slice(body).ok().filter(|_| body.trim_ascii_start().starts_with(b"{"))
    }
}

type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// The top-level fields of a body. Values stay as text, so that no tree is built and long numbers keep their digits.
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

    pub(crate) fn field(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).map(|value| value.get())
    }

    /// The string or number at `path`.
    pub(crate) fn text_at(&self, path: &[impl AsRef<str>]) -> Option<String> {
        let (first, rest) = path.split_first()?;
        let value = descend(self.field(first.as_ref())?, rest)?;
        if value.starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
            Some(value.to_owned())
        } else {
            serde_json::from_str(value).ok()
        }
    }
}

/// The JSON at `path` within the JSON `value`.
pub(crate) fn descend<'a>(value: &'a str, path: &[impl AsRef<str>]) -> Option<&'a str> {
    path.iter().try_fold(value, |value, step| child(value, step.as_ref()))
}

fn child<'a>(parent: &'a str, step: &str) -> Option<&'a str> {
    let child = if parent.starts_with('[') {
        *serde_json::from_str::<Vec<&RawValue>>(parent).ok()?.get(step.parse::<usize>().ok()?)?
    } else {
        serde_json::from_str::<Fields<'_>>(parent).ok()?.remove(step)?
    };
    Some(child.get())
}
