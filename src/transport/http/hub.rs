//! A box's connection to its hub.

use std::fmt;
use std::time::{Duration, Instant};

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};

use super::client::{AttemptState, Client};
use super::socket;
use crate::outbox::endpoint::{Kind, Route, Settings, without_credentials};
use crate::transport::pin::Pin;
use crate::transport::url::Url;
use crate::transport::{Stage, StageError};
use crate::{Result, limits, text};

/// Under `/hooks/`, so that a proxy which passes webhooks passes this too. No source can have such a name.
pub(crate) const HUB_PATH: &str = "/hooks/_link";

/// One connection, which is opened when it is needed and kept between requests.
pub(crate) struct HubConnection {
    client: Client,
    uri: Uri,
}

/// A request that got no whole answer. Only at [`Stage::Answer`] may it have reached the hub.
pub(crate) struct NoAnswer {
    pub(crate) stage: Stage,
    pub(crate) reason: String,
}

impl fmt::Display for NoAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.stage, self.reason)
    }
}

impl HubConnection {
    pub(crate) fn check_address(url: &str, has_pin: bool) -> Result<()> {
        parse(url, has_pin).map(drop)
    }

    /// With a `pin`, only the certificate that has it is trusted.
    pub(crate) fn new(url: &str, pin: Option<[u8; 32]>, settings: &Settings) -> Result<Self> {
        let (url, uri) = parse(url, pin.is_some())?;
        let route = if let Kind::Peer(route, _) = &settings.kind { route } else { &Route::default() };
        Ok(Self { client: Client::for_hub(&url, pin.map(Pin), route)?, uri })
    }

    /// The hub may hold the request for `wait`. Beyond that, the call fails once it is `patience` behind the slowest rate.
    pub(crate) fn post(&self, body: &[u8], wait: Duration, patience: Duration) -> Result<Response<Vec<u8>>, NoAnswer> {
        let mut request = Request::new(body);
        (*request.method_mut(), *request.uri_mut()) = (Method::POST, self.uri.clone());
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"));
        let mut attempt = AttemptState::until(Instant::now() + limits::link::CALL_TIME);
        let (ended, is_late) =
            socket::with_moving_deadline(wait, patience, || self.client.send(&request, &mut attempt));
        match ended {
            Ok(answer) if attempt.is_cut_short && answer.status() == StatusCode::OK => {
                let (how, bytes) = (if is_late { "timed out" } else { "broke off" }, answer.body().len() as u64);
                let reason = format!("it {how} after {}", text::counted(bytes, "byte"));
                Err(NoAnswer { stage: Stage::Answer, reason })
            }
            Ok(answer) => Ok(answer),
            // The client's own words would name its fixed time-out, which is not the one that passed.
            Err(StageError { stage: stage @ Stage::Answer, .. }) if is_late => {
                Err(NoAnswer { stage, reason: "timed out".to_owned() })
            }
            Err(StageError { stage, reason, .. }) => Err(NoAnswer { stage, reason }),
        }
    }

    /// Ends the request in flight. It is not used again.
    pub(crate) fn close(&self) {
        self.client.close();
    }
}

fn parse(text: &str, has_pin: bool) -> Result<(Url, Uri)> {
    let url = Url::parse(text, format!("the hub's address {:?}", text::excerpt(without_credentials(text).as_bytes())))?;
    let uri = format!("{}://{}{}{HUB_PATH}", url.scheme, url.authority, url.rest).parse().ok();
    let is_plain = ["http", "https"].contains(&url.scheme.as_str()) && url.login.is_none() && !url.rest.contains('?');
    match uri.filter(|_| is_plain) {
        _ if url.address().is_some_and(|address| address.is_unspecified()) => {
            Err(url.invalid("is no address that a box can call", "give the hub's name, or its address on the network"))
        }
        Some(_) if has_pin && url.scheme != "https" => {
            Err(url.invalid("is plain HTTP, but the hub has a self-signed certificate", "start it with https://"))
        }
        Some(uri) => Ok((url, uri)),
        None => Err(url.invalid("cannot be used", "write it as https://HOST, with a port and a path if it needs them")),
    }
}
