//! The request that a delivery would make, with every secret masked. No secret needs to be set for it.

use std::collections::BTreeMap;

use super::Delivery;
use super::headers::Headers;
use super::http::UrlTemplate;
use super::url::Url;
use crate::outbox::endpoint::{Endpoint, Kind, Mail};
use crate::secret::{MASK, StoredSecret};

/// Only an HTTP request has a method, and only that and a mail have headers.
#[derive(Default)]
pub(crate) struct MaskedRequest {
    pub(crate) method: Option<String>,
    pub(crate) url: Option<String>,
    pub(crate) headers: BTreeMap<String, String>,
    /// What a person should see in place of the delivery's body.
    pub(crate) text: Option<String>,
}

/// The error is a reason for quarantine.
pub(crate) fn masked_request(endpoint: &Endpoint, delivery: &Delivery) -> Result<MaskedRequest, String> {
    let url = endpoint.settings.server().and_then(|server| Url::read("url", &server.url).ok());
    let http = match &endpoint.settings.kind {
        Kind::Mail(_) => return mail(endpoint, delivery),
        Kind::Http(http) if url.as_ref().is_none_or(|url| ["http", "https"].contains(&url.scheme.as_str())) => http,
        _ => return Ok(MaskedRequest { url: endpoint.display_url(), ..MaskedRequest::default() }),
    };
    let mut message = http.message.clone();
    for (name, value) in &mut message.headers {
        if value.0.is_reference() || !name.trim().eq_ignore_ascii_case("content-type") {
            *value = StoredSecret(MASK.into());
        }
    }
    let headers = Headers::new(&endpoint.name, &message).map_err(|error| error.one_line())?.of(delivery)?;
    let mut headers: BTreeMap<_, _> = headers
        .iter()
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
        .collect();
    if http.server.auth.is_some() || url.as_ref().is_some_and(|url| url.login.is_some()) {
        headers.insert("authorization".to_owned(), MASK.to_owned());
    }
    if !message.unsigned {
        headers.insert("webhook-timestamp".to_owned(), "(the time of sending)".to_owned());
        headers.insert("webhook-signature".to_owned(), format!("v1,{MASK}"));
    }
    let method = http.method.as_deref().unwrap_or("POST").trim().to_ascii_uppercase();
    if method == "GET" {
        headers.remove("content-type");
    }
    let masked = url.filter(|_| !http.server.url.0.is_reference()).and_then(|url| UrlTemplate::new(&masked(url)).ok());
    let filled = masked.map(|url| url.uri(delivery)).transpose()?.map(|uri| uri.to_string());
    Ok(MaskedRequest { method: Some(method), url: filled.or_else(|| endpoint.display_url()), headers, text: None })
}

fn mail(endpoint: &Endpoint, delivery: &Delivery) -> Result<MaskedRequest, String> {
    let mail = Mail::rendered(&delivery.body)?;
    let Mail { from, to, cc, bcc, reply_to, subject, text, html, headers: extra, attachments } = mail;
    let [to, cc, bcc] = [to, cc, bcc].map(|addresses| addresses.join("; "));
    let fields = [("from", from), ("to", to), ("cc", cc), ("bcc", bcc), ("subject", subject)];
    let headers = (fields.into_iter().chain(reply_to.map(|address| ("reply-to", address))))
        .chain(extra.iter().map(|(name, value)| (name.as_str(), value.clone())))
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| (name.to_owned(), value.replace(char::is_control, " ")));
    let mut text = text + &html.map(|html| format!("\n--- as HTML ---\n{html}")).unwrap_or_default();
    for attachment in attachments.iter().filter(|it| !it.is_left_out()) {
        text += &format!("\n--- attached: {:?}, {} bytes ---", attachment.name, attachment.bytes()?.len());
    }
    Ok(MaskedRequest { method: None, url: endpoint.display_url(), headers: headers.collect(), text: Some(text) })
}

/// With only those values in its query that the event fills.
fn masked(mut url: Url) -> Url {
    let mask = |pair: &str| match pair.split_once('=') {
        Some((_, value)) if value.starts_with('{') && value.find('}') == Some(value.len() - 1) => pair.to_owned(),
        Some((name, _)) => format!("{name}={MASK}"),
        None => MASK.to_owned(),
    };
    if let Some((path, query)) = url.rest.split_once('?') {
        url.rest = format!("{path}?{}", query.split('&').map(mask).collect::<Vec<_>>().join("&"));
    }
    url
}
