//! A request's method, URL and headers.

use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request};
use secrecy::ExposeSecret;

use super::path::Target;
use crate::outbox::endpoint::Settings;
use crate::secret::StoredSecret;
use crate::text::excerpt;
use crate::transport::Delivery;
use crate::transport::url::Url;
use crate::{Error, Result, limits};

const WEBHOOK_ID: HeaderName = HeaderName::from_static("webhook-id");
pub(super) const WEBHOOK_TIMESTAMP: HeaderName = HeaderName::from_static("webhook-timestamp");
pub(super) const WEBHOOK_SIGNATURE: HeaderName = HeaderName::from_static("webhook-signature");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

/// Headers that identify the event or frame the message.
const OURS: [&str; 11] = [
    "webhook-id",
    "webhook-timestamp",
    "webhook-signature",
    "idempotency-key",
    "content-length",
    "transfer-encoding",
    "connection",
    "expect",
    "te",
    "trailer",
    "upgrade",
];

pub(super) struct Head {
    method: Method,
    target: Target,
    headers: HeaderMap,
    quote_key: bool,
}

impl Head {
    pub(super) fn new(url: &Url, settings: &Settings) -> Result<Self> {
        let headers = extra_headers(settings)?;
        if headers.contains_key(AUTHORIZATION) && (settings.auth.is_some() || url.login.is_some()) {
            return Err(Error::invalid("headers sets Authorization, and so does auth or the URL", "keep one of them"));
        }
        let method = method(settings.method.as_deref().unwrap_or("POST"))?;
        Ok(Self { method, target: Target::new(url)?, headers, quote_key: settings.quote_idempotency_key })
    }

    /// The error is a reason for quarantine.
    pub(super) fn request(&self, delivery: &Delivery) -> Result<Request<()>, String> {
        let mut request = Request::new(());
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = self.target.uri(delivery)?;
        let headers = request.headers_mut();
        // Room for those that signing and the client add, so that the map is allocated once.
        headers.reserve(self.headers.len() + 12);

        let id = value("id", &delivery.id)?;
        let key = if self.quote_key { value("id", &format!("{:?}", delivery.id))? } else { id.clone() };
        headers.insert(WEBHOOK_ID, id);
        headers.insert(IDEMPOTENCY_KEY, key);
        for (name, text) in &delivery.headers {
            let name = HeaderName::try_from(name).map_err(|_| "a forwarded header's name is not valid")?;
            if !OURS.contains(&name.as_str()) && name != HOST {
                headers.try_append(name, value("forwarded header", text)?).map_err(|error| error.to_string())?;
            }
        }
        if self.method != Method::GET && !delivery.content_type.is_empty() {
            headers.insert(CONTENT_TYPE, value("content type", &delivery.content_type)?);
        }
        if let Some(traceparent) = &delivery.traceparent {
            headers.insert(TRACEPARENT, value("traceparent", traceparent)?);
        }
        for (name, value) in &self.headers {
            headers.insert(name, value.clone());
        }
        Ok(request)
    }
}

fn method(name: &str) -> Result<Method> {
    let known = [Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::GET];
    known.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
        Error::invalid(
            format!("method {:?} is unknown", excerpt(name.as_bytes())),
            "use POST, PUT, PATCH, DELETE or GET",
        )
    })
}

pub(in crate::transport) fn extra_headers(settings: &Settings) -> Result<HeaderMap> {
    if settings.headers.len() > limits::EXTRA_HEADERS {
        return Err(Error::invalid("headers has too many entries", format!("keep at most {}", limits::EXTRA_HEADERS)));
    }
    let mut headers = HeaderMap::new();
    for (written, secret) in &settings.headers {
        // A whole header pasted as a name would bring its value along.
        let setting = format!("header {:?}", excerpt(written.split(':').next().unwrap_or_default().as_bytes()));
        let invalid = |problem, hint| Error::invalid(format!("{setting} {problem}"), hint);
        let name = HeaderName::try_from(written.trim()).ok().filter(|name| name.as_str().len() <= limits::LABEL_BYTES);
        let name = name.ok_or_else(|| invalid("has no valid name", "use letters, digits and '-', with no colon"))?;
        if OURS.contains(&name.as_str()) {
            return Err(invalid("is one that sealpost manages", "remove it"));
        }
        if headers.insert(name, secret_value(&setting, "", secret)?).is_some() {
            return Err(invalid("is given twice", "keep one; case does not matter in a header's name"));
        }
    }
    Ok(headers)
}

pub(super) fn secret_value(setting: &str, prefix: &str, secret: &StoredSecret) -> Result<HeaderValue> {
    let text = secret.0.resolve().map_err(|error| error.within(setting))?;
    sensitive(setting, &format!("{prefix}{}", text.expose_secret()))
}

pub(super) fn sensitive(setting: &str, text: &str) -> Result<HeaderValue> {
    let mut value = fitting(text).filter(|_| text.is_ascii()).ok_or_else(|| {
        Error::invalid(
            format!("{setting} cannot be sent in a header"),
            format!("use one line of ASCII, of at most {} bytes", limits::HEADER_BYTES),
        )
    })?;
    value.set_sensitive(true);
    Ok(value)
}

fn value(what: &str, text: &str) -> Result<HeaderValue, String> {
    fitting(text).ok_or_else(|| format!("the event's {what} is too long for a header, or holds a control character"))
}

fn fitting(text: &str) -> Option<HeaderValue> {
    HeaderValue::from_str(text).ok().filter(|value| value.len() <= limits::HEADER_BYTES)
}
