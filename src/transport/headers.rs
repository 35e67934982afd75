//! The headers of a delivery, over HTTP and NATS alike.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderName, HeaderValue};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};

use super::url::Login;
use super::{Delivery, Stage, StageError};
use crate::clock::Millis;
use crate::outbox::endpoint::Message;
use crate::secret::StoredSecret;
use crate::signing::standard::{self, StandardKey};
use crate::text::excerpt;
use crate::{Error, Result, limits};

const WEBHOOK_ID: HeaderName = HeaderName::from_static("webhook-id");
const WEBHOOK_TIMESTAMP: HeaderName = HeaderName::from_static("webhook-timestamp");
const WEBHOOK_SIGNATURE: HeaderName = HeaderName::from_static("webhook-signature");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

/// Headers that identify the event or frame the message.
const RESERVED: [&str; 11] = [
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

pub(super) struct Headers {
    pub(super) extra: HeaderMap,
    quote_key: bool,
    /// The endpoint's name, if its idempotency keys are its own.
    key_owner: Option<String>,
}

impl Headers {
    pub(super) fn new(endpoint: &str, message: &Message) -> Result<Self> {
        let key_owner = message.own_idempotency_key.then(|| endpoint.to_owned());
        Ok(Self { extra: extra_headers(message)?, quote_key: message.quote_idempotency_key, key_owner })
    }

    /// An endpoint's own key is a UUID, since payment APIs allow few more characters than one has.
    pub(super) fn idempotency_key<'a>(&self, delivery: &'a Delivery) -> Cow<'a, str> {
        let Some(name) = &self.key_owner else { return delivery.id.as_str().into() };
        let digest = Sha256::digest(format!("{}\n{}", delivery.former_name.as_ref().unwrap_or(name), delivery.id));
        uuid::Builder::from_custom_bytes(std::array::from_fn(|at| digest[at])).into_uuid().to_string().into()
    }

    /// All but the signature. The error is a reason for quarantine.
    pub(super) fn of(&self, delivery: &Delivery) -> Result<HeaderMap, String> {
        // Room for those that signing and the client add, so that the map is allocated once.
        let mut headers = HeaderMap::with_capacity(self.extra.len() + 12);
        let (id, key) = (value("id", &delivery.id)?, self.idempotency_key(delivery));
        let key = if self.quote_key { value("id", &format!("{key:?}"))? } else { value("id", &key)? };
        headers.insert(WEBHOOK_ID, id);
        headers.insert(IDEMPOTENCY_KEY, key);
        for (name, text) in &delivery.headers {
            let name = HeaderName::try_from(name).map_err(|_| "a forwarded header's name is not valid")?;
            if !RESERVED.contains(&name.as_str()) && name != HOST {
                headers.try_append(name, value("forwarded header", text)?).map_err(|error| error.to_string())?;
            }
        }
        if !delivery.content_type.is_empty() {
            headers.insert(CONTENT_TYPE, value("content type", &delivery.content_type)?);
        }
        if let Some(traceparent) = &delivery.traceparent {
            headers.insert(TRACEPARENT, value("traceparent", traceparent)?);
        }
        for (name, value) in &self.extra {
            headers.insert(name, value.clone());
        }
        Ok(headers)
    }
}

pub(super) fn sign(
    headers: &mut HeaderMap,
    keys: &[StandardKey],
    id: &str,
    now: Millis,
    body: &[u8],
) -> Result<(), StageError> {
    let seconds = now / 1000;
    let signature = HeaderValue::try_from(standard::sign(keys, id, seconds, body));
    headers.insert(WEBHOOK_SIGNATURE, signature.map_err(|error| Stage::Settings.failed(error.to_string()))?);
    headers.insert(WEBHOOK_TIMESTAMP, seconds.into());
    Ok(())
}

fn extra_headers(message: &Message) -> Result<HeaderMap> {
    if message.headers.len() > limits::EXTRA_HEADERS {
        return Err(Error::invalid("headers has too many entries", format!("keep at most {}", limits::EXTRA_HEADERS)));
    }
    let mut headers = HeaderMap::new();
    for (written, secret) in &message.headers {
        // A whole header pasted as a name would bring its value along.
        let setting = format!("header {:?}", excerpt(written.split(':').next().unwrap_or_default().as_bytes()));
        let invalid = |problem, hint| Error::invalid(format!("{setting} {problem}"), hint);
        let name = HeaderName::try_from(written.trim()).ok().filter(|name| name.as_str().len() <= limits::LABEL_BYTES);
        let name = name.ok_or_else(|| invalid("has no valid name", "use letters, digits and '-', with no colon"))?;
        if RESERVED.contains(&name.as_str()) {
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
    let mut value = header_value(text).filter(|_| text.is_ascii()).ok_or_else(|| {
        Error::invalid(
            format!("{setting} cannot be sent in a header"),
            format!("use one line of ASCII, of at most {} bytes", limits::HEADER_BYTES),
        )
    })?;
    value.set_sensitive(true);
    Ok(value)
}

fn value(what: &str, text: &str) -> Result<HeaderValue, String> {
    header_value(text)
        .ok_or_else(|| format!("the event's {what} is too long for a header, or holds a control character"))
}

fn header_value(text: &str) -> Option<HeaderValue> {
    HeaderValue::from_str(text).ok().filter(|value| value.len() <= limits::HEADER_BYTES)
}

pub(super) fn basic_auth(login: &Login) -> Result<HeaderValue> {
    let (user, password) = (login.user.expose_secret(), login.password.expose_secret());
    if user.contains(':') {
        return Err(Error::invalid("the user of basic auth holds a colon", "give the password on its own"));
    }
    sensitive("auth", &format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
}
