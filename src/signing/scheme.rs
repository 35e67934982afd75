//! The one HMAC verifier and signer, driven by a provider's description.

use std::time::Duration;

use http::{HeaderMap, HeaderName};
use secrecy::SecretSlice;
use subtle::ConstantTimeEq;

use super::location::{self, Location, header_name, header_text};
use super::{Rejection, SignatureEncoding, SignatureHash};
use crate::{Error, Result, limits};

/// A scheme as the config writes it. Empty text means "none".
#[derive(Debug)]
pub(crate) struct SchemeSettings {
    pub(crate) header: String,
    pub(crate) separator: String,
    pub(crate) prefix: String,
    pub(crate) encoding: SignatureEncoding,
    pub(crate) hash: SignatureHash,
    pub(crate) signed: String,
    pub(crate) timestamp: String,
    pub(crate) url: Option<String>,
    pub(crate) tolerance: Option<Duration>,
}

#[derive(Debug)]
pub(crate) struct Scheme {
    settings: SchemeSettings,
    /// The signature's header, and then its other names.
    pub(crate) headers: Vec<HeaderName>,
    signed: Vec<Part>,
    timestamp: Option<Timestamp>,
}

/// A piece of the signed text.
#[derive(Debug)]
enum Part {
    Text(String),
    Header(Location),
    Timestamp,
    Body,
}

#[derive(Debug)]
enum Timestamp {
    Header(Location),
    /// An item of the signature's header, with this prefix.
    Item(String),
}

impl Scheme {
    pub(crate) fn new(settings: SchemeSettings, id: &Location) -> Result<Self> {
        if settings.header.is_empty() {
            return Err(Error::invalid("header is not set", "name the header that carries the signature"));
        }
        let headers = settings.header.split('|').map(|name| header_name("header", name)).collect::<Result<_>>()?;
        let signed = parse_signed(&settings.signed, id, settings.url.as_deref())?;
        let timestamp = parse_timestamp(&settings.timestamp)?;
        let signs_time = signed.iter().any(|part| matches!(part, Part::Timestamp));
        let (problem, hint) = if !signed.iter().any(|part| matches!(part, Part::Body)) {
            ("signed has no {body}, so anyone could change a message", "add {body} to it")
        } else if signs_time != timestamp.is_some() {
            ("timestamp and a {timestamp} in signed go together", "set both, or neither")
        } else if matches!(timestamp, Some(Timestamp::Item(_))) && settings.separator.is_empty() {
            ("timestamp is an item of the header, but separator is not set", "set it to what stands between items")
        } else if settings.tolerance.is_some() && !signs_time {
            ("tolerance has no effect, as this sender signs no time", "remove it")
        } else {
            return Ok(Self { settings, headers, signed, timestamp });
        };
        Err(Error::invalid(problem, hint))
    }

    pub(crate) fn verify(
        &self,
        keys: &[SecretSlice<u8>],
        headers: &HeaderMap,
        body: &[u8],
        now_seconds: i64,
    ) -> Result<(), Rejection> {
        let SchemeSettings { separator, prefix, encoding, hash, .. } = &self.settings;
        let name = self.headers.iter().find(|name| header_text(headers, name).is_some());
        // During a rotation, a sender may repeat the header with each secret's signature.
        let values = headers.get_all(name.ok_or_else(|| Rejection::missing(&self.headers[0]))?).into_iter();
        let values = values.filter_map(|value| str::from_utf8(value.as_bytes()).ok());
        let items: Vec<&str> = if separator.is_empty() {
            values.map(str::trim).collect()
        } else {
            values.flat_map(|value| value.trim().split(separator)).map(str::trim).collect()
        };
        let offered: Vec<Vec<u8>> =
            items.iter().filter_map(|item| encoding.decode(item.strip_prefix(prefix)?)).collect();
        if offered.is_empty() {
            return Err(Rejection::malformed(&self.headers[0]));
        }
        let timestamp = match &self.timestamp {
            Some(Timestamp::Header(location)) => Some(required(location, headers)?),
            Some(Timestamp::Item(label)) => {
                let item = items.iter().find_map(|item| item.strip_prefix(label));
                Some(item.ok_or_else(|| Rejection::malformed(&self.headers[0]))?)
            }
            None => None,
        };
        let text = self.signed_text(headers, timestamp.unwrap_or_default(), body)?;
        let holds = |key| {
            let expected = hash.mac(key, &text);
            offered.iter().any(|signature| signature.ct_eq(&expected).into())
        };
        if !keys.iter().any(holds) {
            return Err(Rejection::Signature);
        }
        // The age is checked last, so that a forged request is never logged as clock skew.
        timestamp.map_or(Ok(()), |timestamp| self.check_age(timestamp, now_seconds))
    }

    fn check_age(&self, timestamp: &str, now_seconds: i64) -> Result<(), Rejection> {
        let signed_at = timestamp.parse().ok().or_else(|| Some(location::parse_time(timestamp)?.as_second()));
        let age_seconds = now_seconds.saturating_sub(signed_at.ok_or_else(|| Rejection::malformed(&"timestamp"))?);
        let tolerance_seconds = self.settings.tolerance.unwrap_or(limits::SIGNATURE_TOLERANCE).as_secs();
        if age_seconds.unsigned_abs() > tolerance_seconds {
            return Err(Rejection::Skew { age_seconds, tolerance_seconds });
        }
        Ok(())
    }

    /// The headers that a sender adds to `headers`.
    pub(crate) fn sign(
        &self,
        key: &SecretSlice<u8>,
        headers: &HeaderMap,
        body: &[u8],
        now_seconds: i64,
    ) -> Result<Vec<(HeaderName, String)>, Rejection> {
        let SchemeSettings { separator, prefix, encoding, hash, .. } = &self.settings;
        let timestamp = now_seconds.to_string();
        let mac = hash.mac(key, &self.signed_text(headers, &timestamp, body)?);
        let mut value = format!("{prefix}{}", encoding.encode(&mac));
        let mut added = Vec::new();
        match &self.timestamp {
            Some(Timestamp::Header(location)) => added.extend(location.header().map(|name| (name.clone(), timestamp))),
            Some(Timestamp::Item(label)) => value = format!("{label}{timestamp}{separator}{value}"),
            None => {}
        }
        added.push((self.headers[0].clone(), value));
        Ok(added)
    }

    fn signed_text<'a>(
        &'a self,
        headers: &'a HeaderMap,
        timestamp: &'a str,
        body: &'a [u8],
    ) -> Result<Vec<&'a [u8]>, Rejection> {
        let bytes = |part: &'a Part| match part {
            Part::Text(text) => Ok(text.as_bytes()),
            Part::Header(location) => required(location, headers).map(str::as_bytes),
            Part::Timestamp => Ok(timestamp.as_bytes()),
            Part::Body => Ok(body),
        };
        self.signed.iter().map(bytes).collect()
    }
}

fn required<'a>(location: &Location, headers: &'a HeaderMap) -> Result<&'a str, Rejection> {
    location.in_headers(headers).ok_or_else(|| Rejection::missing(&location.header().map_or("", HeaderName::as_str)))
}

fn parse_timestamp(text: &str) -> Result<Option<Timestamp>> {
    match text.trim().split_once('.') {
        None if text.is_empty() => Ok(None),
        Some(("item", name)) => Ok(Some(Timestamp::Item(format!("{name}=")))),
        Some(("header", _)) => Ok(Some(Timestamp::Header(Location::parse("timestamp", text)?))),
        _ => Err(Error::invalid(
            format!("timestamp: {text:?} is not a place for the signed time"),
            "name a header, as \"header.X-Timestamp\", or an item of the signature's header, as \"item.t\"",
        )),
    }
}

fn parse_signed(template: &str, id: &Location, url: Option<&str>) -> Result<Vec<Part>> {
    let unknown = |name: &str| {
        Error::invalid(
            format!("signed: {{{name}}} cannot be filled in"),
            "use {body}, {timestamp}, {url} or {header.NAME}, or {id} if the id is in a header",
        )
    };
    let mut pieces = template.split('{');
    let mut parts = vec![Part::Text(pieces.next().unwrap_or_default().to_owned())];
    for piece in pieces {
        let (name, text) = piece.split_once('}').ok_or_else(|| unknown(piece))?;
        parts.push(match name {
            "body" => Part::Body,
            "timestamp" => Part::Timestamp,
            "url" => Part::Text(public_url(url)?),
            "id" if id.header().is_some() => Part::Header(id.clone()),
            _ if name.starts_with("header.") => Part::Header(Location::parse("signed", name)?),
            _ => return Err(unknown(name)),
        });
        parts.push(Part::Text(text.to_owned()));
    }
    if url.is_some() && !template.contains("{url}") {
        return Err(Error::invalid("url has no effect, as this sender does not sign it", "remove it"));
    }
    Ok(parts)
}

fn public_url(url: Option<&str>) -> Result<String> {
    match url.map(str::trim) {
        Some(url) if url.parse::<http::Uri>().is_ok_and(|url| url.scheme().is_some()) => Ok(url.to_owned()),
        _ => Err(Error::invalid(
            "url must be the whole public URL, as this sender signs it",
            "copy it exactly as the sender has it, such as \"https://shop.example/hooks/square\"",
        )),
    }
}
