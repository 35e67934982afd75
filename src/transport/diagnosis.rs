//! One test request, and a report of how far it got.

use std::collections::HashMap;
use std::fmt;
use std::time::Instant;

use secrecy::ExposeSecret;
use serde::Serialize;
use serde_json::{Value, json};

use super::open::{check, open};
use super::template::{self, TemplatePart};
use super::{Answer, BatchRequest, Delivery, Outcome, Stage, StageError};
use crate::Store;
use crate::clock::{self, Clock};
use crate::envelope::Envelope;
use crate::outbox::endpoint::{BodyFormat, Endpoint, Kind, Settings};
use crate::outbox::form;
use crate::outbox::template::Rule;
use crate::random::Random;
use crate::tables::forwarded::DataIn;
use crate::text::refusal;

const EVENT_TYPE: &str = "sealpost.test";
/// Stands for the aggregate's type and id, and for every field that the URL takes from the payload.
const PLACEHOLDER: &str = "test";

/// What became of [`Endpoint::test`]. It prints as one line.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The endpoint's name.
    pub endpoint: String,
    /// Its URL, without credentials.
    pub url: Option<String>,
    /// The step that failed, or `None` if the receiver accepted the request.
    pub failed: Option<Stage>,
    /// The HTTP status, if an answer came.
    pub http_status: Option<u16>,
    /// How long it took.
    pub took_ms: i64,
    /// What happened and, for a failure, what to do.
    pub detail: String,
    /// What each of its rules gave for the answer, in the order in which they are asked, such as `("retry_when", "false")`.
    pub rules: Vec<(String, String)>,
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { endpoint, took_ms, detail, .. } = self;
        match self.failed {
            Some(stage) => write!(f, "{endpoint}: {stage} failed after {took_ms} ms: {detail}"),
            None => write!(f, "{endpoint}: {detail} in {took_ms} ms"),
        }
    }
}

impl Store {
    /// As [`Endpoint::test`], with this file's refresh tokens. A new one is saved. The endpoint need not be in the file.
    #[must_use]
    pub fn test_endpoint(&self, endpoint: &Endpoint) -> Diagnosis {
        endpoint.test_in(Some(self))
    }
}

impl Endpoint {
    /// Refuses what [`Store::add_endpoint`](crate::Store::add_endpoint) would, without storing or sending anything.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`](crate::Error::Invalid), naming the setting that cannot work or the secret or certificate that
    /// cannot be read.
    pub fn check(&self) -> crate::Result<()> {
        check(self)
    }

    /// Sends one real `sealpost.test` event, even in shadow mode, and says which step failed. Nothing is stored.
    ///
    /// One that has a refresh token needs [`Store::test_endpoint`].
    #[must_use]
    pub fn test(&self) -> Diagnosis {
        self.test_in(None)
    }

    fn test_in(&self, store: Option<&Store>) -> Diagnosis {
        let (clock, started) = (Clock::system(), Instant::now());
        // There is no relay here to make a second request when the rate limit allows it.
        let outcome = check(self).and_then(|()| open(&self.without_rate_limit(), store));
        let outcome = outcome.map_err(|error| Stage::Settings.failed(error.one_line())).and_then(|transport| {
            transport.try_send(&test_delivery(&self.settings, &clock).map_err(|why| Stage::Settings.failed(why))?)
        });
        let (http_status, rules) = match &outcome {
            Ok(it @ (Outcome::Response(response) | Outcome::CutShort(response))) => {
                (Some(response.status().as_u16()), rules(&self.settings, response, matches!(it, Outcome::Response(_))))
            }
            _ => (None, Vec::new()),
        };
        let (failed, detail) = match outcome.and_then(|outcome| judge(&self.settings, outcome)) {
            Ok(detail) => (None, detail),
            Err(failure) => (Some(failure.stage), failure.reason),
        };
        let took_ms = clock::millis(started.elapsed());
        Diagnosis { endpoint: self.name.clone(), url: self.display_url(), failed, http_status, took_ms, detail, rules }
    }
}

fn rules(settings: &Settings, response: &http::Response<Vec<u8>>, is_whole: bool) -> Vec<(String, String)> {
    let mut asked = HashMap::new();
    Answer::noting(settings, response, is_whole, |rule, given| drop(asked.insert(rule.setting(), given.clone())));
    let words = |setting: &str| match asked.remove(setting) {
        None => (setting.to_owned(), "not asked".to_owned()),
        Some(Ok(None)) => (setting.to_owned(), "false, since a field is missing".to_owned()),
        Some(Ok(Some(holds))) => (setting.to_owned(), holds.to_string()),
        Some(Err(why)) => (setting.to_owned(), format!("unknown ({why})")),
    };
    settings.answers().rules().map(Rule::setting).map(words).collect()
}

fn judge(settings: &Settings, outcome: Outcome) -> Result<String, StageError> {
    let (response, is_whole) = match outcome {
        Outcome::Response(response) => (response, true),
        Outcome::CutShort(response) => (response, false),
        Outcome::Delivered | Outcome::Printed { .. } => return Ok("accepted".to_owned()),
        Outcome::Local(_) => return Ok("needs no connection; settings accepted".to_owned()),
        Outcome::Exited { code, errors } => {
            return Err(Stage::Command.failed(format!("exit code {code} {:?}", refusal(&errors))));
        }
        Outcome::Bounced(it) => return Err(it.stage.failed(format!("{} {:?}", it.code, refusal(it.text.as_bytes())))),
        Outcome::Rejected(why) => return Err(Stage::Settings.failed(why)),
        Outcome::Deferred(why) => return Err(Stage::Connection.failed(why.to_string())),
        Outcome::Unreachable(why) | Outcome::Unknown(why) | Outcome::Failed(why) => {
            return Err(Stage::Answer.failed(why));
        }
    };
    let status = response.status().as_u16();
    let answer = Answer::of(settings, &response, is_whole);
    let way_out = match (&answer, status) {
        (Answer::Yes, _) => return Ok(format!("accepted with {status}")),
        (Answer::Unclear(why), _) => why,
        (Answer::NotNow, _) => "an event would wait, and spend no attempt",
        (Answer::Never, _) => "an event would be quarantined; the receiver may only dislike the test event",
        (Answer::NoInside, _) if settings.answers().success_when.is_some() => "success_when is false for this answer",
        (Answer::NoInside, _) => "this answer reads as a refusal; if it is none, set success_when",
        (_, 300..=399) => "redirects are not followed: use the final URL, or list this status in success_codes",
        (_, 401 | 403) => "check the secret and the auth settings",
        (_, 404 | 405 | 410) => "check the URL and the method",
        (_, 429 | 500..) => "the receiver is busy or broken",
        _ => "the receiver was reached, and may only dislike the test event",
    };
    Err(Stage::Status.failed(format!("{status} {:?}; {way_out}", refusal(response.body()))))
}

fn test_delivery(settings: &Settings, clock: &Clock) -> Result<Delivery, String> {
    let (now, payload) = (clock.now(), test_payload(settings).to_string().into_bytes());
    let id = Random::new(None).id(now);
    if let Kind::Mail(mail) = &settings.kind {
        return Ok(Delivery::new(id, EVENT_TYPE, mail.fields.test_body()?));
    }
    let (content_type, body) = match settings.body {
        BodyFormat::Form => ("application/x-www-form-urlencoded", form::encode(&payload)?),
        BodyFormat::Payload => ("application/json", payload.clone()),
        BodyFormat::Envelope => {
            let (id, event_type, origin) = (id.clone(), EVENT_TYPE.to_owned(), id.clone());
            let envelope = Envelope { id, event_type, version: 1, created_at: now, origin, ..Envelope::default() };
            ("application/json", envelope.around(&payload).map_err(|error| error.to_string())?)
        }
    };
    let delivery = Delivery {
        aggregate: Some((PLACEHOLDER.to_owned(), PLACEHOLDER.to_owned())),
        sequence: Some(1),
        correlation_id: Some(PLACEHOLDER.to_owned()),
        content_type: content_type.to_owned(),
        payload: Some(payload.into()),
        data_in: DataIn::Body,
        ..Delivery::new(id, EVENT_TYPE, body)
    };
    settings.batch.iter().try_fold(delivery, |delivery, batch| BatchRequest::of_one(batch, delivery))
}

fn test_payload(settings: &Settings) -> Value {
    let url = settings.server().and_then(|server| server.url.0.resolve().ok());
    let subject = if let Kind::Nats(nats) = &settings.kind { nats.subject.as_deref() } else { None };
    let template = subject.or(url.as_ref().map(ExposeSecret::expose_secret));
    let mut payload = json!({ "test": true });
    for part in template::parse("url", template.unwrap_or_default()).unwrap_or_default() {
        if let TemplatePart::Field(field) = part
            && let Some(path) = crate::path::parse("data", &field.name)
        {
            *path.iter().fold(&mut payload, |parent, name| {
                if !parent.is_object() {
                    *parent = json!({});
                }
                &mut parent[name]
            }) = PLACEHOLDER.into();
        }
    }
    payload
}
