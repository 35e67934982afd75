//! The name, help and value of each metric.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};

use crate::ops::history::Latencies;
use crate::ops::peers::{PeerReport, PeerStatus};
use crate::ops::status::{EndpointStatus, Figures, InboxFigures, Status};
use crate::ops::{CertificateStatus, Health};
use crate::tables::message_counts::{CountsByType, EDGES_MICROS, MessageCounts, OTHER};

/// Powers of four of a millisecond, which are edges of the history's buckets too. The last is near 19 hours.
const BUCKETS: u32 = 13;

pub(super) type Labels = Vec<(&'static str, String)>;

/// A name, a type, the help, and how to get the value.
type Metric<T> = (&'static str, MetricType, &'static str, fn(&T) -> f64);

#[rustfmt::skip]
const WHOLE: &[Metric<Status>] = &[
    ("outbox_pending", Gauge, "Events on their way, routed or not.", |s| s.outbox.backlog.pending as f64),
    ("outbox_unrouted", Gauge, "Events that no relay has taken up yet.", |s| s.unrouted as f64),
    ("outbox_quarantined", Gauge, "Events that wait for a person.", |s| s.outbox.backlog.quarantined as f64),
    ("outbox_oldest_pending_seconds", Gauge, "How long the oldest has been due.", |s| s.outbox.backlog.oldest_pending_seconds),
    ("relay_missing", Gauge, "1 if no relay has touched work that is due.", |s| s.needs_relay.into()),
    ("paused", Gauge, "1 while all sending is paused.", |s| s.paused.is_some().into()),
    ("file_bytes", Gauge, "The size of the database file.", |s| s.file_bytes as f64),
    ("wal_bytes", Gauge, "The size of its write-ahead log.", |s| s.wal_bytes as f64),
];

const ENDPOINT: &[Metric<EndpointStatus>] = &[
    ("endpoint_away", Gauge, "1 while it is away.", |e| (!e.paused && e.since.is_some()).into()),
    ("endpoint_paused", Gauge, "1 while it is paused.", |e| e.paused.into()),
];

const FLOW: &[Metric<Figures>] = &[
    ("events_pending", Gauge, "Events on their way.", |f| f.backlog.pending as f64),
    ("events_delayed", Gauge, "Pending events whose delay is not over.", |f| f.backlog.delayed as f64),
    ("events_replaying", Gauge, "Events that replays have yet to send.", |f| f.backlog.replaying as f64),
    ("events_quarantined", Gauge, "Events that wait for a person.", |f| f.backlog.quarantined as f64),
    ("events_oldest_pending_seconds", Gauge, "How long the oldest has been due.", |f| f.backlog.oldest_pending_seconds),
    ("events_delivered", Counter, "Deliveries, without replays.", |f| f.delivered as f64),
    ("events_failed_attempts", Counter, "Attempts that led to a retry or to quarantine.", |f| f.failed_attempts as f64),
    ("events_quarantines", Counter, "Times that an event was quarantined.", |f| f.quarantines as f64),
    ("events_unwanted", Counter, "Events that no endpoint took.", |f| f.unwanted as f64),
    ("events_filtered", Counter, "Events that an endpoint's filter turned down.", |f| f.filtered as f64),
    ("events_superseded", Counter, "Events that a newer one took the place of.", |f| f.superseded as f64),
    ("events_expired", Counter, "Events that waited too long to be sent.", |f| f.expired as f64),
];

const SOURCE: &[Metric<InboxFigures>] = &[
    ("inbox_pending", Gauge, "Messages not yet handled.", |f| f.pending as f64),
    ("inbox_quarantined", Gauge, "Messages that wait for a person.", |f| f.quarantined as f64),
    ("inbox_unhandled", Gauge, "Messages whose type has no handler.", |f| f.unhandled as f64),
    ("inbox_oldest_pending_seconds", Gauge, "How long ago the oldest came.", |f| f.oldest_pending_seconds),
    ("inbox_duplicates", Counter, "Copies that were dropped.", |f| f.duplicates as f64),
    ("inbox_last_received_timestamp_seconds", Gauge, "When the last verified request came, or 0.", |f| {
        f.last_received_at.map_or(0.0, |at| at.0 as f64 / 1000.0)
    }),
];

const CERTIFICATE: &[Metric<CertificateStatus>] =
    &[("certificate_expiry_timestamp_seconds", Gauge, "When a port's certificate runs out; 0 if it has none.", |c| {
        c.expires_at.map_or(0.0, |at| at.0 as f64 / 1000.0)
    })];

const MESSAGE: &[Metric<MessageCounts>] = &[
    ("messages_received", Counter, "Messages that were stored.", |c| c.received as f64),
    ("messages_duplicates", Counter, "Copies that were dropped.", |c| c.duplicates as f64),
    ("messages_failed_attempts", Counter, "Attempts that led to a retry or to quarantine.", |c| c.failures as f64),
];

const CONTRACT: &[Metric<u64>] = &[("contract_breaches", Counter, "Events that broke their contract.", |n| *n as f64)];

const PEER: &[Metric<PeerStatus>] = &[
    ("peer_last_contact_timestamp_seconds", Gauge, "When the last exchange was, or 0.", |p| {
        p.last_contact_at.map_or(0.0, |at| at.0 as f64 / 1000.0)
    }),
    ("peer_clock_error_seconds", Gauge, "How far its clock is ahead.", |p| p.clock_error_seconds.unwrap_or(0.0)),
    ("peer_outgoing_pending", Gauge, "Events that wait here for it.", |p| p.outgoing.pending as f64),
    ("peer_outgoing_quarantined", Gauge, "Events for it that wait for a person.", |p| p.outgoing.quarantined as f64),
];

const BOX: &[Metric<PeerReport>] = &[
    ("peer_reported_pending", Gauge, "Events that waited on the box for this hub.", |r| r.pending as f64),
    ("peer_reported_oldest_pending_seconds", Gauge, "How long the oldest had been due.", |r| r.oldest_pending_seconds),
    ("peer_reported_quarantined", Gauge, "Events and messages in the box's quarantine.", |r| r.quarantined as f64),
];

const PEER_INFO: &[Metric<()>] = &[("peer_info", Gauge, "1 for each peer, with its state and release.", |()| 1.0)];

const TROUBLE: &[Metric<()>] = &[("trouble", Gauge, "1 for each thing that needs a person.", |()| 1.0)];
const ENDPOINT_INFO: &[Metric<()>] = &[("endpoint_info", Gauge, "1 for each endpoint, with its state.", |()| 1.0)];
const SOURCE_INFO: &[Metric<()>] = &[("source_info", Gauge, "1 for each source, with its state.", |()| 1.0)];
const ALERT: &[Metric<()>] = &[("alert_open", Gauge, "1 for each of sealpost's own alerts that is open.", |()| 1.0)];

#[derive(Debug)]
pub(super) struct Scrape {
    pub(super) status: Status,
    /// By type and owner.
    pub(super) breaches: Vec<(String, String, u64)>,
    pub(super) flows: BTreeMap<Labels, Figures>,
    /// By endpoint.
    pub(super) times: BTreeMap<String, Latencies>,
    /// By event type.
    pub(super) type_times: BTreeMap<String, Latencies>,
    pub(super) messages: CountsByType,
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let Status { endpoints, sources, alerts, .. } = &self.status;
        let encoder = &mut encoder;
        for (name, kind, help, value) in WHOLE {
            encoder.encode_descriptor(name, help, None, *kind)?.encode_gauge(&value(&self.status))?;
        }
        families(encoder, ENDPOINT, endpoints.iter().map(|e| (vec![("endpoint", e.name.clone())], e)))?;
        families(encoder, FLOW, self.flows.iter().map(|(labels, figures)| (labels.clone(), figures)))?;
        families(encoder, SOURCE, sources.iter().map(|s| (vec![("source", s.name.clone())], &s.figures)))?;
        let expiring = self.status.certificates.iter().filter(|c| c.pin.is_none());
        families(encoder, CERTIFICATE, expiring.map(|c| (vec![("listen", c.listen.clone())], c)))?;
        let open = alerts.iter().map(|a| (vec![("kind", a.kind.clone()), ("subject", a.subject.clone())], &()));
        families(encoder, ALERT, open)?;
        let troubles = self.status.troubles.iter();
        families(
            encoder,
            TROUBLE,
            troubles.map(|t| (vec![("kind", t.kind.clone()), ("subject", t.subject.clone())], &())),
        )?;
        let info =
            |label, name: &str, state: Health| (vec![(label, name.to_owned()), ("state", state.to_string())], &());
        families(encoder, ENDPOINT_INFO, endpoints.iter().map(|e| info("endpoint", &e.name, e.state)))?;
        families(encoder, SOURCE_INFO, sources.iter().map(|s| info("source", &s.name, s.state)))?;
        peers(encoder, &self.status.peers)?;
        let by_type =
            self.breaches.iter().map(|(kind, owner, n)| (vec![("type", kind.clone()), ("owner", owner.clone())], n));
        families(encoder, CONTRACT, by_type)?;
        families(encoder, MESSAGE, self.messages.iter().map(|(key, counts)| (message_labels(key), counts)))?;
        delivery_times(encoder, "delivery_seconds", "endpoint", &self.times)?;
        delivery_times(encoder, "events_delivery_seconds", "type", &self.type_times)?;
        handler_times(encoder, &self.messages)
    }
}

fn message_labels((source, event_type): &(String, String)) -> Labels {
    vec![("source", source.clone()), ("type", event_type.clone())]
}

fn delivery_times(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    label: &'static str,
    times: &BTreeMap<String, Latencies>,
) -> fmt::Result {
    let help = "The time from commit to delivery. The sum is at most a fifth too high.";
    let mut family = encoder.encode_descriptor(name, help, None, Histogram)?;
    for (value, took) in times {
        let mut buckets: Vec<_> = (1..=BUCKETS).map(|power| (f64::from(4_u32.pow(power)) / 1000.0, 0)).collect();
        for (seconds, count) in took.times() {
            buckets.iter_mut().filter(|(edge, _)| seconds <= *edge).take(1).for_each(|(_, sum)| *sum += count);
        }
        let sum = took.times().map(|(seconds, count)| seconds * count as f64).fold(0.0, |sum, part| sum + part);
        let labels = [(label, value)];
        family.encode_family(&labels)?.encode_histogram::<NoLabelSet>(sum, took.delivered(), &buckets, None)?;
    }
    Ok(())
}

fn handler_times(encoder: &mut DescriptorEncoder<'_>, messages: &CountsByType) -> fmt::Result {
    let help = "How long a handler ran for one attempt.";
    let mut family = encoder.encode_descriptor("messages_handling_seconds", help, None, Histogram)?;
    for (key, MessageCounts { times, micros, .. }) in messages {
        let attempts: u64 = times.iter().sum();
        if attempts > 0 {
            let buckets: Vec<_> = EDGES_MICROS.iter().zip(times).map(|(edge, n)| (*edge as f64 / 1e6, *n)).collect();
            let (labels, sum) = (message_labels(key), *micros as f64 / 1e6);
            family.encode_family(&labels)?.encode_histogram::<NoLabelSet>(sum, attempts, &buckets, None)?;
        }
    }
    Ok(())
}

fn peers(encoder: &mut DescriptorEncoder<'_>, peers: &[PeerStatus]) -> fmt::Result {
    let name = |peer: &PeerStatus| ("peer", peer.name.clone());
    families(encoder, PEER, peers.iter().map(|p| (vec![name(p)], p)))?;
    families(encoder, BOX, peers.iter().filter_map(|p| Some((vec![name(p)], p.reported.as_ref()?))))?;
    let info = |p: &PeerStatus| vec![name(p), ("state", p.state.to_string()), ("release", release_label(p).to_owned())];
    families(encoder, PEER_INFO, peers.iter().map(|p| (info(p), &())))
}

/// The peer chooses this text, so only three small numbers make a label of their own.
fn release_label(peer: &PeerStatus) -> &str {
    let is_small = |part: &str| part.len() <= 3 && part.parse::<u8>().is_ok();
    match peer.release.as_deref() {
        Some(release) if release.split('.').count() == 3 && release.split('.').all(is_small) => release,
        Some(_) => OTHER,
        None => "",
    }
}

fn families<'a, T: 'a>(
    encoder: &mut DescriptorEncoder<'_>,
    metrics: &[Metric<T>],
    series: impl Iterator<Item = (Labels, &'a T)>,
) -> fmt::Result {
    let series: Vec<_> = series.collect();
    for (name, kind, help, value) in metrics {
        let mut family = encoder.encode_descriptor(name, help, None, *kind)?;
        for (labels, subject) in &series {
            let mut metric = family.encode_family(labels)?;
            match kind {
                Counter => metric.encode_counter::<NoLabelSet, _, f64>(&value(subject), None)?,
                _ => metric.encode_gauge(&value(subject))?,
            }
        }
    }
    Ok(())
}
