//! Testing a peer, which changes nothing on either side.

use std::time::{Duration, Instant};

use http::StatusCode;

use super::denial;
use super::exchange::{self, Answer, Request, random_number};
use super::frame::Key;
use crate::ops::in_words;
use crate::tables::peers::{self, HubAddress, Peer};
use crate::transport::HubConnection;
use crate::{Diagnosis, Result, Stage, Store, clock, limits, text};

/// What happened, or the step that failed and what to do.
type TestResult = Result<String, (Stage, String)>;

impl Store {
    /// Calls a hub with this box's key, and says which step failed. A box cannot be called, so for one it says whether
    /// the box has called lately.
    ///
    /// # Errors
    /// [`Error::NotFound`](crate::Error::NotFound) if there is no such peer.
    pub fn test_peer(&self, name: &str) -> Result<Diagnosis> {
        self.check_live()?;
        let (peer, started) = (self.read(|connection| peers::find(connection, name))?, Instant::now());
        let mut http_status = None;
        let result = match (&peer.hub, &peer.key) {
            (Some(hub), Some(key)) => self.call(name, hub, &Key::new(key), &mut http_status)?,
            _ => last_call(&peer, self.now()),
        };
        let (failed, detail) = result.map_or_else(|(stage, why)| (Some(stage), why), |detail| (None, detail));
        let (url, took_ms) = (peer.hub.map(|hub| hub.url), clock::millis(started.elapsed()));
        Ok(Diagnosis { endpoint: peer.name, url, failed, http_status, took_ms, detail, rules: Vec::new() })
    }

    fn call(&self, name: &str, hub: &HubAddress, key: &Key, http_status: &mut Option<u16>) -> Result<TestResult> {
        let connection = match HubConnection::new(&hub.url, hub.pin, &self.endpoint(name)?.settings) {
            Ok(connection) => connection,
            Err(error) => return Ok(Err((Stage::Settings, error.one_line()))),
        };
        // A request with no challenge changes nothing at the hub, and still gets a signed answer, which proves the key.
        let request = Request { caller: random_number(self), ..Request::default() };
        let (bytes, signature) = key.sign_request(&exchange::encode(&request, None)?);
        let response = match connection.post(&bytes, Duration::ZERO, limits::link::ANSWER_TIME) {
            Ok(response) => response,
            Err(no_answer) => return Ok(Err((no_answer.stage, no_answer.reason))),
        };
        *http_status = Some(response.status().as_u16());
        if response.status() != StatusCode::OK {
            let (problem, hint) = denial::explain(&response);
            return Ok(Err((Stage::Status, format!("{problem}; {hint}"))));
        }
        Ok(match key.verify_answer(&signature, response.body()).map(exchange::decode::<Answer>) {
            Some(Ok((answer, _))) => Ok(format!(
                "the hub, of release {}, accepted the key",
                text::excerpt(answer.state.software_version.as_bytes())
            )),
            _ => Err((Stage::Answer, "what answered is not the hub; check its address and any proxy".to_owned())),
        })
    }
}

fn last_call(peer: &Peer, now: clock::Millis) -> TestResult {
    let hint = "on the box, see that `sealpost serve` runs, and use `sealpost endpoint test`";
    match peer.contact.at.map(|at| clock::duration(now - at)) {
        _ if peer.hub.is_some() => {
            let waiting = "this box has yet to join, which `sealpost serve` does";
            Err((Stage::Settings, peer.last_error.as_deref().unwrap_or(waiting).to_owned()))
        }
        _ if peer.key.is_none() => {
            Err((Stage::Settings, "it has not joined; run `sealpost peer join` on the box".into()))
        }
        None => Err((Stage::Connection, format!("it has never called; {hint}"))),
        Some(ago) if ago > limits::PEER_SILENCE => {
            Err((Stage::Connection, format!("it last called {} ago; {hint}", in_words(ago))))
        }
        Some(ago) => Ok(format!("a box cannot be called, but it called {} ago; checked", in_words(ago))),
    }
}
