//! A source with its settings checked and its secrets read.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE};
use http::{HeaderMap, HeaderName, Method, Request};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretSlice};

use super::check::check;
use super::content_encoding;
use super::extractor::Extractor;
use super::paypal_certificates::PayPalCertificates;
use super::providers::{Proof, SecretFormat};
use super::settings::Source;
use crate::clock::{self, Millis};
use crate::signing::event_list::EventList;
use crate::signing::location::{header_name, header_text};
use crate::signing::scheme::{Scheme, SchemeSettings};
use crate::signing::standard::StandardKey;
use crate::signing::token::Token;
use crate::signing::{adyen, paypal};
use crate::{Error, Message, Rejection, Result, Secret, SignatureHash, document, text};

/// Held while a body is inflated before its sender is known, so that strangers' small requests cannot each cost
/// `max_bytes` of memory at once.
static INFLATING: Mutex<()> = Mutex::new(());

/// Verifies one source's requests, with no store. An inbox does this itself.
///
/// ```
/// use sealpost::{SampleRequest, Source, Verifier};
///
/// let stripe = Source::stripe("stripe", "whsec_test");
/// let request = SampleRequest::new(&stripe, r#"{"id":"evt_1","type":"charge.refunded"}"#).sign()?;
/// assert_eq!(Verifier::new(&stripe)?.verify(&request)?.event_type(), "charge.refunded");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Verifier {
    pub(crate) source: Source,
    pub(crate) extractor: Extractor,
    keys: Vec<SecretSlice<u8>>,
    authentication: Authentication,
}

#[derive(Debug)]
enum Authentication {
    Signature(Box<Scheme>),
    Token(Token),
    Adyen(EventList),
    PayPal(PayPalCertificates),
    None,
}

impl Verifier {
    /// Checks the source's settings and reads its secrets.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] names a setting that cannot work, or a secret that cannot be read.
    pub fn new(source: &Source) -> Result<Self> {
        text::check_name("source", &source.name)?;
        Self::build(source).map_err(|error| error.within(format_args!("source {:?}", source.name)))
    }

    fn build(source: &Source) -> Result<Self> {
        let extractor = Extractor::new(source)?;
        check(source, &extractor)?;
        let authentication = match source.provider.proof {
            _ if source.is_unsigned() => Authentication::None,
            Proof::Hmac => Authentication::Signature(Box::new(Scheme::new(scheme_settings(source), &extractor.id)?)),
            Proof::Token => {
                let header = header_name("header", source.header.as_deref().unwrap_or(source.provider.header))?;
                Authentication::Token(Token { header, prefix: source.prefix.clone().unwrap_or_default() })
            }
            Proof::Adyen => Authentication::Adyen(EventList::parse(adyen::ITEMS)?),
            Proof::PayPal => Authentication::PayPal(PayPalCertificates::new(source.certificate.as_ref())?),
        };
        let keys = source.secrets.iter().map(|secret| key(source.provider.key, secret)).collect::<Result<_>>()?;
        Ok(Self { source: source.clone(), extractor, keys, authentication })
    }

    /// The most that a body may be, in bytes.
    pub fn max_bytes(&self) -> usize {
        self.source.max_bytes.unwrap_or(self.source.provider.max_bytes)
    }

    /// Verifies the raw body against the system's clock, and only then reads it.
    ///
    /// # Errors
    ///
    /// The [`Rejection`] says why the request is not a message, and which status to answer with. A source whose
    /// requests list several events needs [`verify_all`](Self::verify_all), or gets [`Rejection::SeveralEvents`].
    pub fn verify(&self, request: &Request<impl AsRef<[u8]>>) -> Result<Message, Rejection> {
        self.verify_all(request)?.pop().filter(|_| self.extractor.each.is_none()).ok_or(Rejection::SeveralEvents)
    }

    /// As [`verify`](Self::verify), for any source: one message for each event in the request, in its order.
    ///
    /// # Errors
    ///
    /// The [`Rejection`] says why none of the request is taken, and which status to answer with.
    pub fn verify_all(&self, request: &Request<impl AsRef<[u8]>>) -> Result<Vec<Message>, Rejection> {
        self.verify_at(request, clock::to_millis(SystemTime::now()))
    }

    pub(crate) fn verify_at(
        &self,
        request: &Request<impl AsRef<[u8]>>,
        now: Millis,
    ) -> Result<Vec<Message>, Rejection> {
        let (headers, body) = (request.headers(), request.body().as_ref());
        if request.method() != Method::POST {
            return Err(Rejection::Method);
        }
        if body.len() > self.max_bytes() {
            return Err(Rejection::TooLarge { limit: self.max_bytes() });
        }
        let body = self.authentic_body(headers, body, now)?;
        let messages = self.extractor.read(headers, &body, |name| self.is_credential(name))?.into_iter();
        Ok(messages.map(|message| Message { source: self.source.name.clone(), received_at: now, ..message }).collect())
    }

    /// The body, decompressed. Senders differ on whether they sign it before or after compression.
    fn authentic_body<'a>(&self, headers: &HeaderMap, body: &'a [u8], now: Millis) -> Result<Cow<'a, [u8]>, Rejection> {
        let is_gzip = match content_encoding::is_gzip(headers, body) {
            // A refused message would hold up its whole stream. One that cannot be read is quarantined alone.
            Err(_) if self.source.stream.is_some() => false,
            is_gzip => is_gzip?,
        };
        let inflate = || content_encoding::inflate(body, self.max_bytes()).map(Cow::Owned);
        match self.authenticate(headers, body, now) {
            Ok(()) if is_gzip => inflate(),
            Err(Rejection::Signature) if is_gzip => {
                let _one_at_a_time = INFLATING.lock();
                inflate().and_then(|plain| self.authenticate(headers, &plain, now).map(|()| plain))
            }
            as_it_came => as_it_came.map(|()| body.into()),
        }
    }

    fn authenticate(&self, headers: &HeaderMap, body: &[u8], now: Millis) -> Result<(), Rejection> {
        match &self.authentication {
            _ if self.is_ping(body) => Err(Rejection::Ping),
            Authentication::Signature(scheme) => scheme.verify(&self.keys, headers, body, now / 1000),
            Authentication::Token(token) => token.verify(&self.keys, headers),
            Authentication::Adyen(items) => adyen::verify(&self.keys, items, &json_of(headers, body)),
            Authentication::PayPal(certificates) => {
                paypal::verify(&self.keys, headers, body, || certificates.get(headers, now))
            }
            Authentication::None => Ok(()),
        }
    }

    /// Returns the headers that prove `body` to come from this source, made with its first secret. Adyen's proof goes
    /// into the body. `nonce` is an id for the request.
    pub(super) fn sign(
        &self,
        headers: &HeaderMap,
        body: &mut Vec<u8>,
        nonce: &str,
        now: Millis,
    ) -> Result<Vec<(HeaderName, String)>> {
        match &self.authentication {
            Authentication::None => Ok(Vec::new()),
            Authentication::Token(token) => Ok(vec![token.sign(&self.keys[0])]),
            Authentication::Signature(scheme) => scheme
                .sign(&self.keys[0], headers, body, now / 1000)
                .map_err(|lack| Error::invalid(format!("cannot sign: {lack}"), "add that header to the request")),
            Authentication::Adyen(_) => {
                let hint = r#"give JSON such as {"notificationItems": [{"NotificationRequestItem": {…}}]}"#;
                let signed = adyen::sign(&self.keys[0], &json_of(headers, body));
                *body = signed.ok_or_else(|| Error::invalid("cannot sign: the body is no Adyen notification", hint))?;
                Ok(Vec::new())
            }
            Authentication::PayPal(certificates) => {
                paypal::sign(certificates.own_pem(), &self.keys[0], (nonce, now), body).ok_or_else(|| {
                    Error::invalid(
                        "cannot sign: the source's certificate has no RSA private key, and PayPal keeps its own",
                        "run `openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout - > test.pem`, \
                         and use \"file:test.pem\" as the certificate while you test",
                    )
                })
            }
        }
    }

    fn is_ping(&self, body: &[u8]) -> bool {
        let ping = self.source.provider.ping.as_bytes();
        !ping.is_empty() && body.strip_prefix(ping).is_some_and(|number| number.iter().all(u8::is_ascii_digit))
    }

    fn is_credential(&self, name: &HeaderName) -> bool {
        [AUTHORIZATION, COOKIE].contains(name)
            || match &self.authentication {
                Authentication::Signature(scheme) => scheme.headers.contains(name),
                Authentication::Token(token) => token.header == name,
                Authentication::PayPal(_) => name == paypal::SIGNATURE,
                Authentication::Adyen(_) | Authentication::None => false,
            }
    }
}

fn json_of<'a>(headers: &HeaderMap, body: &'a [u8]) -> Cow<'a, [u8]> {
    document::json_of(header_text(headers, &CONTENT_TYPE), body)
}

fn scheme_settings(source: &Source) -> SchemeSettings {
    let provider = source.provider;
    SchemeSettings {
        header: source.header.as_deref().unwrap_or(provider.header).to_owned(),
        separator: source.separator.as_deref().unwrap_or(provider.separator).to_owned(),
        prefix: source.prefix.as_deref().unwrap_or(provider.prefix).to_owned(),
        encoding: source.encoding.unwrap_or(provider.encoding),
        hash: source.hash.unwrap_or(SignatureHash::Sha256),
        signed: source.signed.as_deref().unwrap_or(provider.signed).to_owned(),
        timestamp: source.timestamp.as_deref().unwrap_or(provider.timestamp).to_owned(),
        url: source.url.clone(),
        // A message may wait in a stream for any time.
        tolerance: if source.stream.is_some() { Some(Duration::MAX) } else { source.tolerance.map(|period| period.0) },
    }
}

fn key(kind: SecretFormat, secret: &Secret) -> Result<SecretSlice<u8>> {
    let text = match kind {
        SecretFormat::Base64 => return Ok(StandardKey::new(secret)?.0),
        SecretFormat::Hex => {
            let not_hex =
                |_| Error::invalid(format!("secret {secret:?} is not in hex"), "copy the HMAC key again in full");
            return hex::decode(secret.resolve()?.expose_secret()).map(Into::into).map_err(not_hex);
        }
        SecretFormat::AsTyped => secret.resolve()?.expose_secret().to_owned(),
        SecretFormat::HtmlDecoded => decode_entities(secret.resolve()?.expose_secret()),
    };
    Ok(text.into_bytes().into())
}

/// WordPress decodes these five characters and no others, `&` last.
fn decode_entities(text: &str) -> String {
    [("&quot;", "\""), ("&#039;", "'"), ("&#39;", "'"), ("&#x27;", "'"), ("&lt;", "<"), ("&gt;", ">"), ("&amp;", "&")]
        .iter()
        .fold(text.to_owned(), |text, (entity, character)| text.replace(entity, character))
}
