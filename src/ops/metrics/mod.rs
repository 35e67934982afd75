//! The status as Prometheus text. Counters come from the file, so every process shows the same, across restarts.

mod scrape;

use std::collections::{BTreeMap, HashSet};

use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;
use rusqlite::Connection;

use self::scrape::Scrape;
use super::history::Spread;
use super::report::{Reporter, Reveal};
use super::status::flows::Share;
use super::status::{Figures, Status};
use crate::{Error, Result, Store, limits};

/// Stands for the type and the aggregate type of every kind past the limit.
const OTHER: &str = "(other)";

type Labels = Vec<(&'static str, String)>;

impl Store {
    /// The text for `/metrics`, to be served as `text/plain; version=0.0.4`.
    ///
    /// No label holds an id, and only the first 100 kinds of event get labels of their own.
    pub fn metrics(&self) -> Result<String> {
        let scrape = self.read(|connection| {
            let (status, shares) = self.status_in(&Reporter::new(connection, self.now(), Reveal::Nothing)?)?;
            Ok(Scrape { flows: labelled(&status, &shares), times: delivery_times(connection)?, status })
        })?;
        let mut registry = Registry::with_prefix("sealpost");
        registry.register_collector(Box::new(scrape));
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry)
            .map_err(|error| Error::io("cannot write the metrics", std::io::Error::other(error)))?;
        Ok(text)
    }
}

/// The shares come in the order of first use, so a kind keeps its labels from one scrape to the next.
fn labelled(status: &Status, shares: &[Share]) -> BTreeMap<Labels, Figures> {
    let (mut kinds, mut flows) = (HashSet::new(), BTreeMap::<_, Figures>::new());
    let listed: HashSet<_> = status.endpoints.iter().map(|endpoint| &endpoint.name).collect();
    for share in shares {
        let kind = (share.event_type.as_str(), share.aggregate_type.as_str());
        if kinds.len() < limits::METRIC_KINDS {
            kinds.insert(kind);
        }
        let (event_type, aggregate_type) = kinds.get(&kind).copied().unwrap_or((OTHER, OTHER));
        let endpoints = share.endpoints.iter().filter(|name| listed.contains(name)).map(String::as_str);
        for endpoint in endpoints.chain(share.endpoints.is_empty().then_some("")) {
            let labels = [("endpoint", endpoint), ("type", event_type), ("aggregate_type", aggregate_type)];
            flows.entry(labels.map(|(name, value)| (name, value.to_owned())).into()).or_default().add(&share.figures);
        }
    }
    flows
}

/// By endpoint, since the file was made.
fn delivery_times(connection: &Connection) -> Result<BTreeMap<String, Spread>> {
    let mut query = connection.prepare_cached(
        "SELECT name, bucket, count FROM (
             SELECT endpoint, bucket, count FROM sealpost_history_totals
             UNION ALL
             SELECT endpoint, bucket, count FROM sealpost_history CROSS JOIN sealpost_flows ON number = flow
         ) CROSS JOIN sealpost_endpoints ON number = endpoint WHERE settings IS NOT NULL",
    )?;
    let mut rows = query.query([])?;
    let mut spreads = BTreeMap::<_, Spread>::new();
    while let Some(row) = rows.next()? {
        spreads.entry(row.get(0)?).or_default().add(row.get(1)?, row.get(2)?);
    }
    Ok(spreads)
}
