//! A relay with a store of its own, as another process would have. Dropping it is a crash.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use sealpost::internals::{AnsweredRequest, StartedRequest, SteppedRelay};
use sealpost::{Result, Transport};

use super::Sim;
use crate::journal::Fact;
use crate::network::{ENDPOINTS, Link};
use crate::shop;

pub struct Process {
    name: u64,
    relay: SteppedRelay,
    /// Requests on their way to the receiver, and answers on their way back.
    outbound: Vec<StartedRequest>,
    inbound: Vec<AnsweredRequest>,
}

/// For each endpoint, its lease's token and the attempts on record.
type Leases = BTreeMap<String, (Option<String>, i64)>;

impl Process {
    /// Starts every request that may leave.
    pub fn start_requests(&mut self) {
        self.outbound.extend(self.relay.start_requests());
    }

    /// Moves one request, or one answer, to the end of its way.
    pub fn advance_one_request(&mut self, random: &mut Rng) {
        let choice = random.usize(..(self.outbound.len() + self.inbound.len()).max(1));
        if choice < self.outbound.len() {
            self.inbound.push(self.relay.send(self.outbound.remove(choice)));
        } else if !self.inbound.is_empty() {
            self.relay.finish(self.inbound.remove(choice - self.outbound.len()));
        }
    }

    /// Returns whether there are outcomes to write.
    pub fn send_all(&mut self) -> bool {
        self.start_requests();
        let any = self.outbound.len() + self.inbound.len() > 0;
        self.inbound.extend(self.outbound.drain(..).map(|request| self.relay.send(request)));
        self.inbound.drain(..).for_each(|answer| self.relay.finish(answer));
        any || self.relay.has_outcomes_to_write()
    }
}

impl Sim {
    pub fn start_relay(&mut self) -> Result<()> {
        let store = self.open_store(shop::builder)?;
        let link = |name| Arc::new(Link(name, Arc::clone(&self.network))) as Arc<dyn Transport>;
        let relay = SteppedRelay::new(store, ENDPOINTS.map(|name| (name.to_owned(), link(name))));
        self.relays_started += 1;
        self.relays.push(Process { name: self.relays_started, relay, outbound: Vec::new(), inbound: Vec::new() });
        Ok(())
    }

    /// Returns whether the relay has more to do at once.
    pub fn step(&mut self, relay: usize) -> bool {
        self.step_with(relay, SteppedRelay::step)
    }

    /// Shuts a relay down as a program would.
    pub(super) fn stop_relay(&mut self, relay: usize) {
        self.relays[relay].relay.stop();
        self.relays[relay].send_all();
        self.step_with(relay, SteppedRelay::step_and_release);
        self.relays.remove(relay);
    }

    /// Also watches the file for who claims a lease, and who writes outcomes.
    fn step_with(&mut self, relay: usize, step: fn(&mut SteppedRelay) -> Result<bool>) -> bool {
        self.note_clock();
        let before = self.leases();
        let (by, stepped) = (self.relays[relay].name, step(&mut self.relays[relay].relay));
        let has_more = self.tolerate(stepped).unwrap_or(false);
        for (endpoint, (token, attempts)) in self.leases() {
            if let (Some((_, earlier)), Some((_, holder))) = (before.get(&endpoint), self.holders.get(&endpoint))
                && attempts > *earlier
            {
                self.journal.note(Fact::Settled { endpoint: endpoint.clone(), by, holder: *holder });
            }
            if let Some(token) = token.filter(|token| self.holders.get(&endpoint).is_none_or(|it| it.0 != *token)) {
                self.holders.insert(endpoint, (token, by));
            }
        }
        has_more
    }

    /// Empty while the disk can fail: if one read failed, a later step would be taken for the one that claimed a lease.
    fn leases(&self) -> Leases {
        if self.disk.is_some() || self.relays_started < 2 {
            return Leases::new();
        }
        let sql = "SELECT name, lease_token, (SELECT coalesce(sum(attempts), 0) FROM sealpost_deliveries WHERE endpoint = number)
                   FROM sealpost_endpoints";
        let entry = |row: &rusqlite::Row<'_>| Ok((row.get(0)?, (row.get(1)?, row.get(2)?)));
        self.shop.read(|file| Ok(file.prepare_cached(sql)?.query_map([], entry)?.collect::<Result<_, _>>()?)).unwrap()
    }
}
