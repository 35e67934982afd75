//! What a peer will make of a replay. Unlike another receiver, it is known to drop repeats by id and body, and to
//! handle the rest in the order of arrival.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use rusqlite::Connection;

use crate::Result;
use crate::dispatch::renew;
use crate::outbox::endpoint::Endpoint;
use crate::tables::selections::replay::{Candidate, newest_sent};
use crate::text::counted;

#[derive(Default)]
pub(super) struct Forecast {
    overtaken: u64,
    reshaped: u64,
    /// By aggregate.
    newest_sent: HashMap<i64, i64>,
}

impl Forecast {
    pub(super) fn add(
        &mut self,
        connection: &Connection,
        (number, peer): (i64, &Endpoint),
        event: &Candidate,
    ) -> Result<()> {
        if event.first_sent_at.is_some() {
            self.reshaped += u64::from(renew::changes_body(connection, event.position, number, &peer.settings)?);
        } else if let Some(place) = &event.place {
            let newest = match self.newest_sent.entry(place.aggregate) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(unknown) => *unknown.insert(newest_sent(connection, number, place.aggregate)?),
            };
            self.overtaken += u64::from(newest > place.rank);
        }
        Ok(())
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        let overtaken = "after a newer one of the same aggregate, which has gone already; \
                         to end at the newest state, emit that again afterwards";
        let reshaped = "that it has had with another body than the template now gives; \
                        to have them handled again, run `sealpost inbox retry` there";
        [("handle", self.overtaken, overtaken), ("quarantine", self.reshaped, reshaped)]
            .into_iter()
            .filter(|(_, count, _)| *count > 0)
            .map(|(verb, count, rest)| format!("the peer will {verb} {} {rest}", counted(count, "event")))
    }
}
