//! One request and what came of it: whether the event or the endpoint is at fault, and what is written down.

use std::time::Duration;

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, Response};

use super::{Answer, Delivery, Outcome};
use crate::clock::{self, Millis};
use crate::outbox::endpoint::Settings;
use crate::store::Tx;
use crate::tables::attempts::{self, Blame, StatusKind};
use crate::tables::deliveries::DeliveryKey;
use crate::{Result, limits, text};

/// `EX_DATAERR` and `EX_TEMPFAIL` of `sysexits.h`.
const BAD_EVENT: u16 = 65;
const TRY_LATER: u16 = 75;

pub(crate) struct Attempt {
    pub(crate) at: Millis,
    pub(crate) took: Millis,
    pub(crate) blame: Blame,
    pub(crate) status: Option<u16>,
    pub(crate) status_kind: StatusKind,
    /// The error, or the start of a failure's response, which may quote the payload.
    pub(crate) excerpt: String,
    pub(crate) retry_after: Option<Duration>,
    /// Whether it had its effect, or could have had it though it failed.
    pub(crate) may_have_acted: bool,
    /// Why the rest of its answer could not be judged, though its status was a success.
    pub(crate) unclear: Option<String>,
    pub(crate) for_inbox: Option<ForInbox>,
}

/// What an accepted attempt leaves in the file's own inbox.
pub(crate) enum ForInbox {
    /// The answer of an endpoint whose replies are kept.
    Reply { response: Response<Vec<u8>>, is_whole: bool },
    /// The event itself, from a local endpoint.
    Event(Box<Delivery>),
}

impl Attempt {
    pub(crate) fn judge(settings: &Settings, outcome: Outcome, at: Millis, took: Millis) -> Self {
        let plain = |blame, excerpt: &[u8]| Self::plain(at, took, blame, excerpt);
        let accepted = |for_inbox| Self { for_inbox, ..plain(Blame::Accepted, b"") };
        let answered = |response: Response<Vec<u8>>, is_whole| {
            let code = response.status().as_u16();
            let failure = |blame, status_kind| Self {
                status: Some(code),
                status_kind,
                retry_after: retry_after(response.headers(), at + took),
                // After a 409, the first request with this key is still running.
                may_have_acted: code == 409 || !matches!(code, 400..500 | 503),
                ..plain(blame, response.body())
            };
            match Answer::of(settings, &response, is_whole) {
                Answer::Yes => {
                    let reply = settings.keeps_replies().then_some(ForInbox::Reply { response, is_whole });
                    Self { status: Some(code), ..accepted(reply) }
                }
                Answer::NoByStatus(blame) => failure(blame, StatusKind::Plain),
                // A rule that takes in a 500 or a 504 cannot make it certain that nothing was done.
                Answer::NotNow if code >= 400 => failure(Blame::Endpoint, StatusKind::RetryWhen),
                Answer::NotNow => Self { may_have_acted: false, ..failure(Blame::Endpoint, StatusKind::RetryWhen) },
                Answer::Never => Self { may_have_acted: false, ..failure(Blame::Event, StatusKind::QuarantineWhen) },
                Answer::NoInside => Self { may_have_acted: false, ..failure(Blame::LikelyEvent, StatusKind::SaidNo) },
                Answer::Unclear(why) => Self { unclear: Some(why), ..failure(Blame::Unknown, StatusKind::Unclear) },
            }
        };
        match outcome {
            Outcome::Delivered => accepted(None),
            Outcome::Local(delivery) => accepted(Some(ForInbox::Event(delivery))),
            Outcome::Printed { output, is_whole } => {
                accepted(Some(ForInbox::Reply { response: Response::new(output), is_whole }))
            }
            Outcome::Response(response) => answered(response, true),
            Outcome::CutShort(response) => answered(response, false),
            Outcome::Unreachable(cause) => plain(Blame::Endpoint, cause.as_bytes()),
            Outcome::Unknown(cause) => plain(Blame::Unknown, cause.as_bytes()),
            Outcome::Failed(cause) => plain(Blame::LikelyEvent, cause.as_bytes()),
            Outcome::Rejected(cause) => plain(Blame::Event, cause.as_bytes()),
            Outcome::Deferred(deferral) => plain(Blame::Endpoint, deferral.to_string().as_bytes()),
            // A mail server that refuses has not taken the mail.
            Outcome::Bounced(bounce) => {
                Self { status: Some(bounce.code), may_have_acted: false, ..plain(bounce.blame, bounce.text.as_bytes()) }
            }
            Outcome::Exited { code, errors } => {
                let blame = match code {
                    BAD_EVENT => Blame::Event,
                    TRY_LATER => Blame::Endpoint,
                    // It may have done half its work.
                    _ => Blame::LikelyEvent,
                };
                Self { status: Some(code), status_kind: StatusKind::ExitCode, ..plain(blame, &errors) }
            }
        }
    }

    /// A peer has acknowledged it.
    #[cfg(feature = "link")]
    pub(crate) fn accepted(at: Millis) -> Self {
        Self::plain(at, 0, Blame::Accepted, b"")
    }

    fn plain(at: Millis, took: Millis, blame: Blame, excerpt: &[u8]) -> Self {
        Self {
            at,
            took,
            blame,
            status: None,
            status_kind: StatusKind::Plain,
            excerpt: text::refusal(excerpt),
            retry_after: None,
            may_have_acted: matches!(blame, Blame::Accepted | Blame::Unknown | Blame::LikelyEvent),
            unclear: None,
            for_inbox: None,
        }
    }

    /// For another event of the same request.
    pub(crate) fn copy(&self) -> Self {
        Self { excerpt: self.excerpt.clone(), unclear: self.unclear.clone(), for_inbox: None, ..*self }
    }

    /// What went wrong, without the response's body: fit for a log, and for grouping.
    pub(crate) fn cause(&self) -> String {
        match (&self.unclear, self.status, self.status_kind) {
            (Some(why), ..) => why.clone(),
            (None, Some(status), StatusKind::Plain) => format!("it answered {status}"),
            (None, Some(status), kind) => kind.describe(status),
            (None, None, _) => self.excerpt.clone(),
        }
    }

    /// Saves it as the `number`-th attempt of a delivery.
    pub(crate) fn record(&self, tx: &Tx<'_>, key: DeliveryKey, number: u32) -> Result<()> {
        let status = self.status.map(|status| (status, self.status_kind));
        attempts::record(tx, key, number, (self.at, self.took), (self.blame, status, &self.excerpt))
    }
}

fn retry_after(headers: &HeaderMap, now: Millis) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let date = |text| httpdate::parse_http_date(text).ok().map(clock::to_millis);
    let asked = header(RETRY_AFTER).filter(|asked| !asked.is_empty())?;
    let wait = if asked.bytes().all(|c| c.is_ascii_digit()) {
        asked.parse().map_or(Duration::MAX, Duration::from_secs)
    } else {
        // The receiver's own clock is the one to count from, since ours may be wrong.
        clock::duration(date(asked)? - header(DATE).and_then(date).unwrap_or(now))
    };
    Some(wait.min(limits::LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retry_after_date_counts_from_the_receivers_clock() {
        let mut headers = HeaderMap::new();
        headers.insert(RETRY_AFTER, "Thu, 01 Jan 2026 00:02:00 GMT".parse().unwrap());
        assert_eq!(retry_after(&headers, 0), Some(limits::LONGEST_RETRY_AFTER));
        headers.insert(DATE, "Thu, 01 Jan 2026 00:00:00 GMT".parse().unwrap());
        assert_eq!(retry_after(&headers, 0), Some(Duration::from_secs(120)));
    }
}
