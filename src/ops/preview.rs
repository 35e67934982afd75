//! What an endpoint would do with an event. It takes the relay's own steps, and stops short of sending.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::clock::Clock;
use crate::dispatch::filter::Verdict;
use crate::dispatch::route;
use crate::dispatch::shape::Shape;
use crate::outbox::contract::stored::StoredContract;
use crate::outbox::template::{Scope, VARIABLES};
use crate::tables::events::{self, RoutedEvent};
use crate::tables::{contracts, endpoints};
use crate::text::excerpt;
use crate::transport::masked_request;
use crate::{Endpoint, Error, Result, Store, json, pattern};

/// Stands for the id and the origin of an event that is not in the file.
const SAMPLE_ID: &str = "00000000-0000-7000-8000-000000000000";

/// What an endpoint would do with an event, as its settings are now. `Debug` hides the request.
#[derive(Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Preview {
    /// The endpoint's name.
    pub endpoint: String,
    /// The event's id.
    pub event: String,
    /// The event's type.
    pub event_type: String,
    /// Whether the endpoint takes its type, and `when` lets it through.
    pub passes: bool,
    /// Whether it would be quarantined, since its contract, `when`, the template or the URL fails on it.
    pub quarantined: bool,
    /// Why it would not be sent. `None` if it would be.
    pub reason: Option<String>,
    /// The method of an HTTP request.
    pub method: Option<String>,
    /// Where it would go, without credentials. A URL that is a reference is shown as that.
    pub url: Option<String>,
    /// The headers of an HTTP request that the event and the settings give, with secrets masked. For a mail, its
    /// addresses and subject.
    pub headers: BTreeMap<String, String>,
    /// What would be sent. In a forwarded body, bytes that are not UTF-8 are shown as `�`.
    pub body: Option<String>,
}

impl fmt::Debug for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Preview")
            .field("endpoint", &self.endpoint)
            .field("event", &self.event)
            .field("passes", &self.passes)
            .field("reason", &self.reason)
            .finish_non_exhaustive()
    }
}

impl Store {
    /// What `endpoint` would do with the event that has this id. The endpoint need not be stored. Nothing is sent.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is no such event, and [`Error::Invalid`] if the endpoint's settings cannot work.
    pub fn preview(&self, endpoint: &Endpoint, id: &str) -> Result<Preview> {
        route::catch_up(self)?;
        let (event, target) = self.read(|connection| {
            let position = events::position(connection, id.trim())?.ok_or_else(|| {
                let problem = format!("there is no event {:?}", excerpt(id.as_bytes()));
                Error::not_found(problem, "look for it with `sealpost events`")
            })?;
            Ok((events::load(connection, position)?, events::target(connection, position)?))
        })?;
        self.preview_under_contract(endpoint, event, target.as_deref())
    }

    /// As [`Endpoint::preview`], and under the contracts that this file holds.
    ///
    /// # Errors
    /// [`Error::Invalid`] if `json` is not JSON, or the endpoint's settings cannot work.
    pub fn preview_sample(&self, endpoint: &Endpoint, json: &str) -> Result<Preview> {
        self.preview_under_contract(endpoint, endpoint.sample(json)?, None)
    }

    fn preview_under_contract(&self, endpoint: &Endpoint, event: RoutedEvent, target: Option<&str>) -> Result<Preview> {
        let contract = self.read(|connection| contracts::find(connection, &event.event_type))?;
        let stored = self.read(|connection| endpoints::settings(connection, &endpoint.name))?;
        // What it leaves out may stay as the file has it.
        let endpoint = Endpoint::from_stored(&endpoint.name, &endpoint.merge(stored.as_deref())?.json);
        preview(&endpoint, event, target, contract.map(StoredContract::new).as_ref())
    }
}

impl Endpoint {
    /// What it would do with a made-up event whose type has no contract. Nothing is stored or sent.
    ///
    /// `json` is an envelope if it is an object with `data` and no field that an envelope lacks. Anything else is the
    /// payload of an event that has no aggregate. Without a `type`, the event gets one that the endpoint takes.
    ///
    /// ```
    /// let chat = sealpost::Endpoint::unsigned("chat", "https://chat.example/hook")
    ///     .when("data.total >= 10000")
    ///     .template(serde_json::json!({ "text": "{{ data.name }} paid {{ data.total }}" }));
    /// let preview = chat.preview(r#"{"name": "Ann", "total": 12000}"#)?;
    /// assert_eq!(preview.body.as_deref(), Some(r#"{"text":"Ann paid 12000"}"#));
    /// # Ok::<(), sealpost::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Invalid`] if `json` is not JSON, or the endpoint's settings cannot work.
    pub fn preview(&self, json: &str) -> Result<Preview> {
        preview(self, self.sample(json)?, None, None)
    }

    fn sample(&self, json: &str) -> Result<RoutedEvent> {
        let own_type = self.settings.types.first().map_or("example".to_owned(), |taken| taken.replace('*', "example"));
        sample(json.trim(), own_type)
    }
}

fn preview(
    endpoint: &Endpoint,
    mut event: RoutedEvent,
    target: Option<&str>,
    contract: Option<&StoredContract>,
) -> Result<Preview> {
    let mut endpoint = endpoint.clone();
    let checked = endpoint.settings.read_templates().and_then(|()| endpoint.settings.check());
    checked.map_err(|error| error.within(endpoint.label()))?;
    let settings = &endpoint.settings;
    let about = Preview {
        endpoint: endpoint.name.clone(),
        event: event.id.clone(),
        event_type: event.event_type.clone(),
        ..Preview::default()
    };
    let unsent = |reason| Ok(Preview { reason: Some(reason), ..about.clone() });
    match target {
        Some(target) if target != endpoint.name => return unsent(format!("it is for the endpoint {target} alone")),
        None if !pattern::matches_any(&settings.types, &event.event_type) => {
            return unsent(format!("the endpoint's types are {:?}", settings.types));
        }
        _ => {}
    }
    let breach = event.broken_rule(contract);
    if let Err(reason) = event.withhold(contract.map(|contract| contract.row.personal.as_slice()), settings) {
        return Ok(Preview { quarantined: true, reason: Some(reason), ..about });
    }
    match settings.when.as_deref().map(|when| (when, Verdict::on(when, &Scope::new(&event)))) {
        Some((when, Verdict::Filtered)) => return unsent(format!("it is filtered, since `{}` is false", when.trim())),
        Some((_, Verdict::Fails(reason))) => return Ok(Preview { quarantined: true, reason: Some(reason), ..about }),
        Some((_, Verdict::Passes)) | None => {}
    }
    let obeyed = event.obey(contract, breach.as_deref(), settings);
    let rendered = obeyed.and_then(|()| event.render(&Shape::current(settings)));
    Ok(match rendered.and_then(|delivery| Ok((masked_request(&endpoint, &delivery)?, delivery.body))) {
        Ok((request, body)) => Preview {
            passes: true,
            body: (request.method.as_deref() != Some("GET"))
                .then(|| request.text.unwrap_or_else(|| String::from_utf8_lossy(&body).into_owned())),
            method: request.method,
            url: request.url,
            headers: request.headers,
            ..about
        },
        Err(reason) => Preview { passes: true, quarantined: true, reason: Some(reason), ..about },
    })
}

#[derive(Default, Deserialize)]
struct Envelope {
    id: Option<String>,
    r#type: Option<String>,
    version: Option<u32>,
    timestamp: Option<String>,
    origin: Option<String>,
    aggregate: Option<Aggregate>,
    sequence: Option<u64>,
    correlation_id: Option<String>,
    correction: Option<bool>,
}

#[derive(Deserialize)]
struct Aggregate {
    r#type: String,
    /// Text or a number.
    id: serde_json::Value,
}

fn sample(json: &str, own_type: String) -> Result<RoutedEvent> {
    let hint = "give one event: its payload, or an envelope such as {\"type\": \"order.paid\", \"data\": {}}";
    if let Some(flaw) = json::flaw(json) {
        return Err(Error::invalid(format!("the event is not JSON: {flaw}"), hint));
    }
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
    let data = fields.get("data").filter(|_| fields.keys().all(|name| VARIABLES.contains(&name.as_str())));
    let envelope: Envelope = data
        .map_or(Ok(Envelope::default()), |_| serde_json::from_str(json))
        .map_err(|error| Error::invalid(format!("the event has `data`, and is no envelope: {error}"), hint))?;
    let created_at = envelope.timestamp.map(|time| time.parse::<jiff::Timestamp>()).transpose().map_err(|_| {
        Error::invalid("the event's timestamp is not a time with its zone", "write it as 2027-01-15T08:00:00Z")
    })?;
    let aggregate = (envelope.aggregate)
        .map(|Aggregate { r#type, id }| (r#type, id.as_str().map_or_else(|| id.to_string(), str::to_owned)));
    Ok(RoutedEvent {
        id: envelope.id.unwrap_or_else(|| SAMPLE_ID.to_owned()),
        event_type: envelope.r#type.unwrap_or(own_type),
        sequence: envelope.sequence.or(aggregate.as_ref().map(|_| 1)),
        aggregate,
        created_at: created_at.map_or_else(|| Clock::system().now(), |time| time.as_millisecond()),
        version: envelope.version.unwrap_or(1),
        origin: envelope.origin.unwrap_or_else(|| SAMPLE_ID.to_owned()),
        correlation_id: envelope.correlation_id,
        is_correction: envelope.correction.unwrap_or(false),
        traceparent: None,
        forwarded: None,
        payload: Some(data.map_or(json, |data| data.get()).as_bytes().to_vec().into()),
    })
}
