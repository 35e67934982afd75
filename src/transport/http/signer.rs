//! Signs requests, with the receiver's time when ours proves wrong.

use std::sync::atomic::{AtomicI64, Ordering};

use http::Request;
use http::header::DATE;

use super::client::HttpResponse;
use crate::clock::{self, Clock, Millis};
use crate::outbox::endpoint::{Message, Settings};
use crate::signing::standard::StandardKey;
use crate::transport::built_in::signing_keys;
use crate::transport::{StageError, headers};
use crate::{Error, Result, limits};

pub(super) struct Signer {
    endpoint: String,
    keys: Vec<StandardKey>,
    clock: Clock,
    /// How far the receiver's clock is ahead of ours.
    offset: AtomicI64,
}

impl Signer {
    pub(super) fn new(endpoint: &str, message: &Message, clock: &Clock) -> Result<Option<Self>> {
        let keys = signing_keys(message)?;
        if message.unsigned {
            return Ok(None);
        }
        if keys.is_empty() {
            return Err(Error::invalid(
                "it has no secret",
                "make one with `sealpost endpoint secret`, or set unsigned = true",
            ));
        }
        Ok(Some(Self { endpoint: endpoint.to_owned(), keys, clock: clock.clone(), offset: AtomicI64::new(0) }))
    }

    /// Signs and sends. A refusal whose `Date` is far from the time we signed gets a second request.
    pub(super) fn send<'a>(
        &self,
        request: &mut Request<&'a [u8]>,
        id: &str,
        settings: &Settings,
        mut send: impl FnMut(&mut Request<&'a [u8]>) -> Result<HttpResponse, StageError>,
    ) -> Result<HttpResponse, StageError> {
        let used = self.offset.load(Ordering::Relaxed);
        self.sign(request, id, used)?;
        let mut answer = send(request)?;
        if !may_blame_signature(&answer, settings) {
            return Ok(answer);
        }
        let correction = self.offset_shown_by(&answer).filter(|shown| is_skewed(shown - used));
        if let Some(offset) = correction {
            self.warn(offset);
            // A rate limit defers the second request, which must then find the offset.
            self.offset.store(offset, Ordering::Relaxed);
            self.sign(request, id, offset)?;
            answer = send(request)?;
        }
        // `Date` may come from a proxy whose own clock is the wrong one, so an offset is kept only while it helps.
        let kept = correction.filter(|_| !may_blame_signature(&answer, settings));
        self.offset.store(kept.unwrap_or(0), Ordering::Relaxed);
        Ok(answer)
    }

    fn sign(&self, request: &mut Request<&[u8]>, id: &str, offset: Millis) -> Result<(), StageError> {
        let body = *request.body();
        headers::sign(request.headers_mut(), &self.keys, id, self.clock.now() + offset, body)
    }

    fn offset_shown_by(&self, answer: &HttpResponse) -> Option<Millis> {
        let date = httpdate::parse_http_date(answer.headers().get(DATE)?.to_str().ok()?).ok()?;
        let offset = clock::to_millis(date) - self.clock.now();
        Some(if is_skewed(offset) { offset } else { 0 })
    }

    fn warn(&self, offset: Millis) {
        if offset != 0 {
            tracing::warn!(
                endpoint = self.endpoint,
                "this machine's clock is {} s {} the receiver's, so requests are signed with the receiver's time; \
                 set the clock",
                offset.abs() / 1000,
                if offset > 0 { "behind" } else { "ahead of" },
            );
        }
    }
}

fn may_blame_signature(answer: &HttpResponse, settings: &Settings) -> bool {
    let status = answer.status().as_u16();
    matches!(status, 400 | 401 | 403) && !settings.is_success(status)
}

fn is_skewed(difference: Millis) -> bool {
    difference.abs() > clock::millis(limits::CLOCK_SKEW)
}
