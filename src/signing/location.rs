//! Where in a request a value is found: `header.NAME` or `body.PATH`, with `|` between alternatives and ` + `
//! between the parts of a joined value.

use http::{HeaderMap, HeaderName};

use crate::document::Document;
use crate::{Error, Result, limits, path};

#[derive(Clone, Debug, Default)]
pub(crate) struct Location {
    written: String,
    headers: Vec<HeaderName>,
    paths: Vec<Vec<String>>,
    /// Set in place of the two above, for a value that is these joined with dots.
    parts: Vec<Self>,
}

impl Location {
    /// Empty text gives a location that is unset.
    pub(crate) fn parse(setting: &str, text: &str) -> Result<Self> {
        let mut location = Self { written: text.trim().to_owned(), ..Self::default() };
        if text.contains(" + ") {
            location.parts = text.split(" + ").map(|part| Self::parse(setting, part)).collect::<Result<_>>()?;
            return Ok(location);
        }
        for alternative in text.split('|').map(str::trim).filter(|alternative| !alternative.is_empty()) {
            match (alternative.strip_prefix("header."), path::parse("body", alternative)) {
                (Some(name), _) => location.headers.push(header_name(setting, name)?),
                (_, Some(path)) if !path.is_empty() => location.paths.push(path),
                _ => {
                    return Err(Error::invalid(
                        format!("{setting}: {alternative:?} is not a place in a request"),
                        "name a header or a field of the body, such as \"header.X-Event-Id\" or \"body.data.id\"",
                    ));
                }
            }
        }
        Ok(location)
    }

    pub(crate) fn written(&self) -> &str {
        &self.written
    }

    pub(crate) fn is_unset(&self) -> bool {
        self.headers.is_empty() && self.paths.is_empty() && self.parts.is_empty()
    }

    /// Whether the value always depends on the body.
    pub(crate) fn needs_body(&self) -> bool {
        (self.headers.is_empty() && !self.paths.is_empty()) || self.parts.iter().any(Self::needs_body)
    }

    /// The header that a sender would put the value in.
    pub(crate) fn header(&self) -> Option<&HeaderName> {
        self.headers.first()
    }

    pub(crate) fn in_headers<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        self.headers.iter().find_map(|name| header_text(headers, name))
    }

    /// The value, if it is fit to be a label: short, and with no control characters.
    pub(crate) fn find(&self, headers: &HeaderMap, body: &Document<'_>) -> Option<String> {
        let in_headers = self.in_headers(headers).map(str::to_owned);
        let parts: Option<Vec<_>> = self.parts.iter().map(|part| part.find(headers, body)).collect();
        in_headers
            .into_iter()
            .chain(parts.map(|parts| parts.join(".")))
            .chain(self.paths.iter().filter_map(|path| body.text_at(path)))
            .find(|text| is_label(text))
    }
}

pub(crate) fn is_label(text: &str) -> bool {
    !text.is_empty() && text.len() <= limits::LABEL_BYTES && !text.contains(char::is_control)
}

pub(crate) fn header_name(setting: &str, name: &str) -> Result<HeaderName> {
    name.trim().parse().map_err(|_| {
        Error::invalid(format!("{setting}: {name:?} is not a header's name"), "write the name alone, with no colon")
    })
}

pub(crate) fn header_text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok().map(str::trim)
}

/// A time in RFC 3339. With no offset it is UTC, as WooCommerce's `_gmt` fields are.
pub(crate) fn parse_time(text: &str) -> Option<jiff::Timestamp> {
    text.parse().ok().or_else(|| jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok())
}
