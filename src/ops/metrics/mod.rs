//! The status as Prometheus text. Counters come from the file, so every process shows the same, across restarts.

mod scrape;

use std::collections::{BTreeMap, HashSet};

use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;

use self::scrape::{Labels, Scrape};
use super::history::Latencies;
use super::report::{Reporter, Reveal};
use super::status::flows::KindFigures;
use super::status::{Figures, Status};
use crate::tables::contracts;
use crate::tables::history::{self, Buckets};
use crate::tables::message_counts::{self, OTHER};
use crate::{Error, Result, Store, limits};

impl Store {
    /// The text for `/metrics`, to be served as `text/plain; version=0.0.4`.
    ///
    /// No label holds an id, and only the first 100 kinds of event get labels of their own.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn metrics(&self) -> Result<String> {
        let scrape = self.read(|connection| {
            let (status, parts) = self.status_in(&Reporter::new(connection, self, Reveal::Nothing)?)?;
            let times = history::by_endpoint(connection)?.into_iter().map(|(name, counts)| (name, Latencies(counts)));
            let type_times = labelled_times(history::by_type(connection)?, &parts);
            let messages = message_counts::all(connection)?;
            let breaches = contracts::breaches_by_type(connection)?;
            Ok(Scrape {
                breaches,
                flows: labelled(&status, &parts),
                times: times.collect(),
                type_times,
                messages,
                status,
            })
        })?;
        let mut registry = Registry::with_prefix("sealpost");
        registry.register_collector(Box::new(scrape));
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry)
            .map_err(|error| Error::io("cannot write the metrics", std::io::Error::other(error)))?;
        Ok(text)
    }
}

/// The first types that were used keep their own label.
fn labelled_times(by_type: BTreeMap<String, Buckets>, parts: &[KindFigures]) -> BTreeMap<String, Latencies> {
    let (mut types, mut times) = (HashSet::new(), BTreeMap::<_, Latencies>::new());
    for part in parts {
        if types.len() < limits::METRIC_KINDS {
            types.insert(part.event_type.as_str());
        }
    }
    for (event_type, counts) in by_type {
        let label = if types.contains(event_type.as_str()) { event_type } else { OTHER.to_owned() };
        times.entry(label).or_default().merge(&Latencies(counts));
    }
    times
}

/// The parts come in the order of first use, so a kind keeps its labels from one scrape to the next.
fn labelled(status: &Status, parts: &[KindFigures]) -> BTreeMap<Labels, Figures> {
    let (mut kinds, mut flows) = (HashSet::new(), BTreeMap::<_, Figures>::new());
    let listed: HashSet<_> = status.endpoints.iter().map(|endpoint| &endpoint.name).collect();
    for part in parts {
        let kind = (part.event_type.as_str(), part.aggregate_type.as_str());
        if kinds.len() < limits::METRIC_KINDS {
            kinds.insert(kind);
        }
        let (event_type, aggregate_type) = kinds.get(&kind).copied().unwrap_or((OTHER, OTHER));
        let endpoints = part.endpoints.iter().filter(|name| listed.contains(name)).map(String::as_str);
        for endpoint in endpoints.chain(part.endpoints.is_empty().then_some("")) {
            let labels = [("endpoint", endpoint), ("type", event_type), ("aggregate_type", aggregate_type)];
            flows.entry(labels.map(|(name, value)| (name, value.to_owned())).into()).or_default().add(&part.figures);
        }
    }
    flows
}
