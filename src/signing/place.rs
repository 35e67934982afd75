//! Where in a request a value is found: `header.NAME` or `body.PATH`, with `|` between alternatives.

use http::{HeaderMap, HeaderName};

use super::document::Document;
use crate::{Error, Result, limits};

#[derive(Clone, Debug, Default)]
pub(super) struct Place {
    written: String,
    headers: Vec<HeaderName>,
    paths: Vec<Vec<String>>,
}

impl Place {
    /// Empty text is nowhere.
    pub(super) fn parse(setting: &str, text: &str) -> Result<Self> {
        let mut place = Self { written: text.trim().to_owned(), ..Self::default() };
        for alternative in text.split('|').map(str::trim).filter(|alternative| !alternative.is_empty()) {
            match alternative.split_once('.') {
                Some(("header", name)) => place.headers.push(header_name(setting, name)?),
                Some(("body", path)) if !path.split('.').any(str::is_empty) => {
                    place.paths.push(path.split('.').map(str::to_owned).collect());
                }
                _ => {
                    return Err(Error::invalid(
                        format!("{setting}: {alternative:?} is not a place in a request"),
                        "name a header or a field of the body, such as \"header.X-Event-Id\" or \"body.data.id\"",
                    ));
                }
            }
        }
        Ok(place)
    }

    pub(super) fn written(&self) -> &str {
        &self.written
    }

    pub(super) fn is_nowhere(&self) -> bool {
        self.headers.is_empty() && self.paths.is_empty()
    }

    /// The header that a sender would put the value in.
    pub(super) fn header(&self) -> Option<&HeaderName> {
        self.headers.first()
    }

    pub(super) fn in_headers<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        self.headers.iter().find_map(|name| header_text(headers, name))
    }

    /// The value, if it is fit to be a label: short, and with no control characters.
    pub(super) fn find(&self, headers: &HeaderMap, body: &Document<'_>) -> Option<String> {
        let in_headers = self.in_headers(headers).map(str::to_owned);
        in_headers
            .into_iter()
            .chain(self.paths.iter().filter_map(|path| body.text_at(path)))
            .find(|text| !text.is_empty() && text.len() <= limits::LABEL_BYTES && !text.contains(char::is_control))
    }
}

pub(super) fn header_name(setting: &str, name: &str) -> Result<HeaderName> {
    name.trim().parse().map_err(|_| {
        Error::invalid(format!("{setting}: {name:?} is not a header's name"), "write the name alone, with no colon")
    })
}

pub(super) fn header_text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok().map(str::trim)
}

/// A time in RFC 3339. With no offset it is UTC, as WooCommerce's `_gmt` fields are.
pub(super) fn parse_time(text: &str) -> Option<jiff::Timestamp> {
    text.parse().ok().or_else(|| jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok())
}
