//! A relay with a store of its own, as another process would have. Dropping it is a crash.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::Sim;
use crate::proofs::journal::Fact;
use crate::proofs::network::{ENDPOINTS, Link};
use crate::proofs::shop;
use crate::relay::engine::{Engine, Transports};
use crate::relay::line::Grip;
use crate::relay::sender::{Flight, Landed, Senders};
use crate::{Result, Store};

pub struct Process {
    name: u64,
    store: Store,
    engine: Engine,
    /// Requests on their way to the receiver, and answers on their way back.
    outbound: Vec<(Arc<Senders>, Flight)>,
    inbound: Vec<(Arc<Senders>, Landed)>,
}

/// For each endpoint, its lease's token and the attempts on record.
type Ledger = BTreeMap<String, (Option<String>, i64)>;

impl Process {
    /// Starts every request that may leave.
    pub fn launch(&mut self) {
        for senders in self.engine.senders() {
            while let Some(flight) = { senders.desk().take(&self.store) } {
                self.outbound.push((Arc::clone(senders), flight));
            }
        }
    }

    /// Moves one request, or one answer, to the end of its way.
    pub fn carry_one(&mut self, random: &mut Rng) {
        let choice = random.usize(..(self.outbound.len() + self.inbound.len()).max(1));
        if choice < self.outbound.len() {
            let (senders, flight) = self.outbound.remove(choice);
            self.inbound.push((senders, flight.send(&self.store)));
        } else if !self.inbound.is_empty() {
            let (senders, landed) = self.inbound.remove(choice - self.outbound.len());
            senders.desk().finish(landed, &self.store);
        }
    }

    /// Returns whether there are outcomes to write.
    pub fn send_all(&mut self) -> bool {
        self.launch();
        let any = self.outbound.len() + self.inbound.len() > 0;
        self.inbound.extend(self.outbound.drain(..).map(|(senders, flight)| (senders, flight.send(&self.store))));
        self.inbound.drain(..).for_each(|(senders, landed)| senders.desk().finish(landed, &self.store));
        any || self.engine.senders().any(|senders| senders.desk().schedule.has_settlements())
    }
}

impl Sim {
    pub fn start_relay(&mut self) -> Result<()> {
        let store = self.open_store(shop::builder)?;
        let mut transports = Transports::default();
        for name in ENDPOINTS {
            transports.named.insert(name.to_owned(), Arc::new(Link(name, Arc::clone(&self.network))));
        }
        self.relays_started += 1;
        let (name, engine) = (self.relays_started, Engine::new(&store, transports));
        self.relays.push(Process { name, store, engine, outbound: Vec::new(), inbound: Vec::new() });
        Ok(())
    }

    /// Returns whether the relay has more to do at once.
    pub fn step(&mut self, relay: usize) -> bool {
        self.step_with(relay, Grip::Keep)
    }

    /// Shuts a relay down as a program would.
    pub(super) fn stop_relay(&mut self, relay: usize) {
        self.relays[relay].engine.stop();
        self.relays[relay].send_all();
        self.step_with(relay, Grip::LetGo);
        self.relays.remove(relay);
    }

    /// Also watches the file for who claims a lease, and who writes outcomes.
    fn step_with(&mut self, relay: usize, grip: Grip) -> bool {
        let before = self.ledger();
        let (by, stepped) = (self.relays[relay].name, self.relays[relay].engine.step(grip));
        let has_more = self.tolerate(stepped).unwrap_or(false);
        for (endpoint, (token, attempts)) in self.ledger() {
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

    /// Empty while the disk can fail, since a missed look would pin a claim on the wrong relay.
    fn ledger(&self) -> Ledger {
        if self.disk.is_some() || self.relays_started < 2 {
            return Ledger::new();
        }
        let sql = "SELECT name, lease_token, (SELECT coalesce(sum(attempts), 0) FROM sealpost_deliveries WHERE endpoint = number)
                   FROM sealpost_endpoints";
        let entry = |row: &rusqlite::Row<'_>| Ok((row.get(0)?, (row.get(1)?, row.get(2)?)));
        self.shop.read(|file| Ok(file.prepare_cached(sql)?.query_map([], entry)?.collect::<Result<_, _>>()?)).unwrap()
    }
}
