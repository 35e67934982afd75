//! Whether an event may go to an endpoint, and as what bytes. It is given the time, and does no I/O on the file.

use std::time::Duration;

use super::event::OutgoingEvent;
use super::render::{Shape, render};
use crate::clock::{self, Millis};
use crate::duration::Period;
use crate::limits;
use crate::outbox::contract::OnBreach;
use crate::outbox::endpoint::{Endpoint, Settings};
use crate::outbox::template::Condition;
use crate::probe::planted_bug;
use crate::tables::cause::{Cause, Reason};
use crate::tables::due::DueDelivery;
use crate::transport::{self, BatchRequest, Delivery};

/// Who asks, which decides what has been asked already.
#[derive(Clone, Copy)]
pub(crate) enum Occasion<'a> {
    /// A relay or a link is about to send this delivery. It passed the filter when it was routed, and got its shape.
    Due { delivery: &'a DueDelivery, shape: &'a Shape, now: Millis },
    /// A peer has lost what it once took. It is to get what it had, so no schema is asked again.
    #[cfg(feature = "link")]
    Lost(&'a Shape),
    /// It is being routed to a shadow. That holds the write lock, so no schema is asked.
    Shadow,
    /// A person wants to know, by a preview or an amendment, what would happen if it were routed and due now.
    Trial,
}

/// Why an event does not go.
#[derive(Clone, PartialEq)]
pub(crate) enum Unsent {
    Waits {
        from: Millis,
        wait: Millis,
    },
    Filtered,
    /// As its `outdated` says.
    Outdated,
    Quarantined(Reason),
}

impl From<String> for Unsent {
    fn from(text: String) -> Self {
        Self::Quarantined(Cause::Unsendable.because(text))
    }
}

/// Every rule about whether an event may go is asked here, in this order, for every kind of endpoint.
pub(crate) fn prepare(event: &OutgoingEvent, endpoint: &Endpoint, occasion: Occasion<'_>) -> Result<Delivery, Unsent> {
    let settings = &endpoint.settings;
    let shape = match occasion {
        Occasion::Due { delivery, .. } if delivery.outdated.is_some() => return Err(Unsent::Outdated),
        Occasion::Due { delivery, shape, now } => check_time(event, delivery, settings, now).map(|()| shape.clone())?,
        #[cfg(feature = "link")]
        Occasion::Lost(shape) => shape.clone(),
        Occasion::Shadow | Occasion::Trial => filter(event, settings).map(|()| Shape::current(settings))?,
    };
    let breach = if matches!(occasion, Occasion::Due { .. } | Occasion::Trial) { event.breach() } else { None };
    check_contract(event, breach, settings)?;
    planted_bug!(TodaysTemplate => return Ok(render(&event.row, event.payload_for(settings)?, &Shape::current(settings))?));
    let mut request = render(&event.row, event.payload_for(settings)?, &shape)?;
    if let Occasion::Due { delivery, .. } = occasion {
        let former = endpoint.former_names.iter().find(|(last, _)| delivery.key.event <= *last);
        request.former_name = former.map(|(_, name)| name.clone());
    }
    #[cfg(feature = "link")]
    if endpoint.is_peer() {
        check_fits_link(event, &request)?;
    }
    // The transport fills in a URL or an address as it sends, so only the rest need it tried.
    if matches!(occasion, Occasion::Shadow | Occasion::Trial) {
        transport::check_fields(endpoint, &request)?;
        if let Some(batch) = &settings.batch {
            request = BatchRequest::of_one(batch, request)?;
        }
    }
    Ok(request)
}

/// The endpoint's `when`. Routing takes this step ahead of the others, so that a later edit leaves a backlog as it is.
pub(crate) fn filter(event: &OutgoingEvent, settings: &Settings) -> Result<(), Unsent> {
    let Some(when) = &settings.when else { return Ok(()) };
    tracing::trace!(event = event.row.envelope.id, "judging a filter");
    let condition = Condition::of(when).map_err(|error| error.one_line())?;
    if condition.holds(event.scope_for(settings)?)? { Ok(()) } else { Err(Unsent::Filtered) }
}

/// It is neither too early for a timer, nor too late for the receiver to know a repeat.
pub(crate) fn check_time(
    event: &OutgoingEvent,
    delivery: &DueDelivery,
    settings: &Settings,
    now: Millis,
) -> Result<(), Unsent> {
    let wait = rest_of_delay(event, delivery, now);
    if wait > 0 || event.awaits_release {
        return Err(Unsent::Waits { from: now, wait });
    }
    let sent_at = delivery.progress.first_sent_at.filter(|_| !delivery.stamped);
    let Some((Period(window), sent_at)) = settings.idempotency_window.zip(sent_at) else { return Ok(()) };
    // The window must outlast the request too. A negative age means that the clock stepped back: the age is unknown.
    let longest = clock::millis(window - settings.timeout().min(window / 10));
    let is_within = !window.is_zero() && (-clock::millis(limits::CLOCK_STEP)..longest).contains(&(now - sent_at));
    if is_within { Ok(()) } else { Err(Unsent::Quarantined(past_window(window))) }
}

/// A timer comes due early if the clock has stepped back and was then corrected.
pub(super) fn rest_of_delay(event: &OutgoingEvent, delivery: &DueDelivery, now: Millis) -> Millis {
    planted_bug!(TrustDueTime => return 0);
    if !delivery.is_delayed || delivery.progress.attempts > 0 {
        0
    } else if now < event.row.envelope.created_at {
        // The clock tells nothing now. It may have fallen back again since the delivery was read.
        event.delay_left
    } else {
        (delivery.since - now).max(0)
    }
}

pub(crate) fn past_window(window: Duration) -> Reason {
    let memory = match window {
        Duration::ZERO => "would not know a repeat".to_owned(),
        _ => format!("forgets its key after {}", Period(window)),
    };
    Cause::OutcomeUnknown.because(format_args!("the receiver may have acted on it, and {memory}"))
}

fn check_contract(event: &OutgoingEvent, breach: Option<&str>, settings: &Settings) -> Result<(), String> {
    planted_bug!(SendBreach => return Ok(()));
    let Some(contract) = event.contract() else { return Ok(()) };
    let version = event.row.envelope.version;
    match breach {
        Some(rule) if contract.on_breach == OnBreach::Quarantine => {
            Err(format!("it breaks the contract that {} owns: {rule}", contract.owner))
        }
        _ if settings.personal_data => Ok(()),
        _ if !contract.schemas.contains_key(&version) => Err(format!(
            "the endpoint takes no personal data, and no schema says what version {version} holds; add one, then retry"
        )),
        // The breach may be a personal field that has been renamed or moved.
        Some(rule) if !contract.personal.is_empty() => Err(format!(
            "the endpoint takes no personal data, and the event breaks the contract that says where that is: {rule}"
        )),
        _ => Ok(()),
    }
}

#[cfg(feature = "link")]
fn check_fits_link(event: &OutgoingEvent, request: &Delivery) -> Result<(), String> {
    use limits::link::{EVENT_BYTES, EVENT_FIELD_BYTES};
    let headers = event.row.forwarded.as_ref().map_or(0, |it| it.headers.len() + it.content_type.len());
    if request.body.len() > EVENT_BYTES {
        Err(format!("it has {} bytes, and a link carries at most {EVENT_BYTES}", request.body.len()))
    } else if headers > EVENT_FIELD_BYTES {
        Err(format!("its headers are over the {EVENT_FIELD_BYTES} bytes that a link carries"))
    } else {
        Ok(())
    }
}
