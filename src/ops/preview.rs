//! What an endpoint would do with an event. It is prepared as for sending, and not sent.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::clock::Clock;
use crate::dispatch::event::{Loader, OutgoingEvent};
use crate::dispatch::prepare::{self, Occasion, Unsent, prepare};
use crate::dispatch::route;
use crate::document::Document;
use crate::envelope::Envelope;
use crate::outbox::template::VARIABLES;
use crate::tables::endpoints;
use crate::tables::events::{self, RoutedEvent};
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

crate::secret::debug_fields!(Preview: endpoint, event, passes, reason);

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
        let event = self.read(|connection| Loader::default().with_contract(connection, event))?;
        let stored = self.read(|connection| endpoints::settings(connection, &endpoint.name))?;
        // What it leaves out may stay as the file has it.
        let endpoint = Endpoint::from_stored(&endpoint.name, &endpoint.merge(stored.as_deref())?.json);
        preview(&endpoint, &event, target)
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
        preview(self, &OutgoingEvent::new(self.sample(json)?), None)
    }

    fn sample(&self, json: &str) -> Result<RoutedEvent> {
        let own_type = self.settings.types.first().map_or("example".to_owned(), |taken| taken.replace('*', "example"));
        sample(json.trim(), own_type)
    }
}

fn preview(endpoint: &Endpoint, event: &OutgoingEvent, target: Option<&str>) -> Result<Preview> {
    let endpoint = endpoint.checked().map_err(|error| error.within(endpoint.label()))?;
    let (settings, envelope) = (&endpoint.settings, &event.row.envelope);
    let about = Preview {
        endpoint: endpoint.name.clone(),
        event: envelope.id.clone(),
        event_type: envelope.event_type.clone(),
        ..Preview::default()
    };
    let unsent = |reason| Ok(Preview { reason: Some(reason), ..about.clone() });
    match target {
        Some(target) if target != endpoint.name => return unsent(format!("it is for the endpoint {target} alone")),
        None if !pattern::matches_any(&settings.types, &envelope.event_type) => {
            return unsent(format!("the endpoint's types are {:?}", settings.types));
        }
        _ => {}
    }
    let about = Preview { passes: prepare::filter(event, settings).is_ok(), ..about.clone() };
    let prepared = prepare(event, &endpoint, Occasion::Trial);
    Ok(match prepared.and_then(|delivery| Ok((masked_request(&endpoint, &delivery)?, delivery.body))) {
        Ok((request, body)) => Preview {
            body: (request.method.as_deref() != Some("GET"))
                .then(|| request.text.unwrap_or_else(|| String::from_utf8_lossy(&body).into_owned())),
            method: request.method,
            url: request.url,
            headers: request.headers,
            ..about
        },
        Err(Unsent::Quarantined(reason)) => Preview { quarantined: true, reason: Some(reason.text), ..about },
        Err(Unsent::Waits { .. } | Unsent::Outdated) => unsent("it would wait".to_owned())?,
        Err(Unsent::Filtered) => {
            unsent(format!("it is filtered, since `{}` is false", settings.when.as_deref().unwrap_or_default().trim()))?
        }
    })
}

fn sample(json: &str, own_type: String) -> Result<RoutedEvent> {
    let hint = "give one event: its payload, or an envelope such as {\"type\": \"order.paid\", \"data\": {}}";
    if let Some(flaw) = json::flaw(json) {
        return Err(Error::invalid(format!("the event is not JSON: {flaw}"), hint));
    }
    let is_envelope =
        |it: &Document<'_>| it.field("data").is_some() && it.names().all(|name| VARIABLES.contains(&name));
    let given = Document::parse(json.as_bytes()).ok().filter(is_envelope).unwrap_or_default();
    let unfit =
        |name| Error::invalid(format!("the event has `data`, and is no envelope: its {name} does not fit"), hint);
    let is_set = |name| given.field(name).is_some_and(|value| value != "null");
    let text = |path: &[&'static str]| is_set(path[0]).then(|| given.text_at(path).ok_or(unfit(path[0]))).transpose();
    let number = |name| text(&[name])?.map(|text| text.parse::<u32>().map_err(|_| unfit(name))).transpose();
    let created_at = text(&["timestamp"])?.map(|time| time.parse::<jiff::Timestamp>()).transpose().map_err(|_| {
        Error::invalid("the event's timestamp is not a time with its zone", "write it as 2027-01-15T08:00:00Z")
    })?;
    let aggregate = text(&["aggregate", "type"])?.zip(text(&["aggregate", "id"])?);
    let envelope = Envelope {
        id: text(&["id"])?.unwrap_or_else(|| SAMPLE_ID.to_owned()),
        event_type: text(&["type"])?.unwrap_or(own_type),
        version: number("version")?.unwrap_or(1),
        created_at: created_at.map_or_else(|| Clock::system().now(), |time| time.as_millisecond()),
        origin: text(&["origin"])?.unwrap_or_else(|| SAMPLE_ID.to_owned()),
        sequence: number("sequence")?.or(aggregate.as_ref().map(|_| 1)).map(i64::from),
        aggregate,
        is_correction: given.field("correction") == Some("true"),
        correlation_id: text(&["correlation_id"])?,
    };
    let payload = given.field("data").unwrap_or(json).as_bytes().to_vec();
    Ok(RoutedEvent { envelope, payload: Some(payload.into()), ..RoutedEvent::default() })
}
