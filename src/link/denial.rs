//! Why a hub turns a request down, and what a box makes of that.
//!
//! A denial is not signed, so a box shows its own words for it, and never gives up an event or a key because of one.

use http::{Response, StatusCode};

use crate::{Error, text};

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Denial {
    Damaged,
    TooLarge,
    Version,
    UnknownKey,
    UsedCode,
    ExpiredCode,
    ClosedCode,
    Busy,
    Unavailable,
}

/// In the order of the variants.
const WORDS: [(Denial, StatusCode, &str); 9] = [
    (Denial::Damaged, StatusCode::BAD_REQUEST, "damaged"),
    (Denial::TooLarge, StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
    (Denial::Version, StatusCode::BAD_REQUEST, "unknown_version"),
    (Denial::UnknownKey, StatusCode::FORBIDDEN, "unknown_key"),
    (Denial::UsedCode, StatusCode::FORBIDDEN, "used_code"),
    (Denial::ExpiredCode, StatusCode::FORBIDDEN, "expired_code"),
    (Denial::ClosedCode, StatusCode::FORBIDDEN, "closed_code"),
    (Denial::Busy, StatusCode::TOO_MANY_REQUESTS, "busy"),
    (Denial::Unavailable, StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
];

/// A denial, with the hub's own error if that is its cause.
pub(crate) struct Denied(pub(crate) Denial, pub(crate) Option<Error>);

impl From<Denial> for Denied {
    fn from(denial: Denial) -> Self {
        Self(denial, None)
    }
}

impl From<Error> for Denied {
    fn from(error: Error) -> Self {
        Self(Denial::Unavailable, Some(error))
    }
}

impl Denial {
    pub(crate) fn response(self) -> Response<Vec<u8>> {
        let (_, status, word) = WORDS[self as usize];
        text::plain_response(status, word)
    }

    /// `None` for an answer from something else than a hub. A proxy's 413 means what the hub's own does.
    pub(super) fn of(response: &Response<Vec<u8>>) -> Option<Self> {
        let is_it = |(denial, status, word): &&(Self, StatusCode, &str)| {
            *status == response.status()
                && (*denial == Self::TooLarge || response.body().trim_ascii() == word.as_bytes())
        };
        WORDS.iter().find(is_it).map(|(denial, ..)| *denial)
    }
}

/// The problem and the way out, for an answer that is not 200.
pub(super) fn explain(response: &Response<Vec<u8>>) -> (String, &'static str) {
    let (problem, hint) = match Denial::of(response) {
        Some(Denial::Damaged) => ("the request reached the hub damaged", "check any proxy on the way"),
        Some(Denial::TooLarge) => {
            ("the request was too large for the hub or its proxy", "raise the proxy's limit on a request's body")
        }
        Some(Denial::Version) => {
            ("the hub does not speak this version of the exchange", "upgrade whichever of the two is older")
        }
        Some(Denial::UnknownKey) => (
            "the hub does not know this box's key: the peer was removed, its key was replaced, or the hub was restored",
            "get a code with `sealpost peer invite` or `peer rekey` on the hub, and join again under the same name; \
             what waits here is kept",
        ),
        Some(Denial::UsedCode) => (
            "the code has been used up",
            "get another on the hub: `sealpost peer rekey`, or `peer invite` for a new box",
        ),
        Some(Denial::ExpiredCode) => ("the code has expired", "run `sealpost peer invite` on the hub again"),
        Some(Denial::ClosedCode) => ("the code has been closed", "run `sealpost peer invite` on the hub again"),
        Some(Denial::Busy) => (
            "the hub has too many requests or events with this box's key",
            "see whether copies of this box are running",
        ),
        Some(Denial::Unavailable) => ("the hub cannot use its file just now", "see the hub's log"),
        None => {
            let problem = format!("the hub's address answered {}", response.status().as_u16());
            return (problem, "check that `sealpost serve` runs there, and that any proxy passes /hooks/ on to it");
        }
    };
    (problem.to_owned(), hint)
}
