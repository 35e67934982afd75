//! What a person does about events: repairs, replays, pruning, erasure and backups.

use std::time::Duration;

use sealpost::ops::{MessageSelection, Repair, Retention, Selection};
use sealpost::{Error, Result};

use super::Sim;
use crate::journal::{DeliveryId, Fact};
use crate::upkeep::{self, operator};

#[derive(Clone, Copy)]
pub enum RepairKind {
    Retry,
    Skip,
    Amend,
    /// An amendment that puts a breach right.
    Mend,
}

impl Sim {
    /// Does nothing if the product says that it cannot be done.
    pub fn repair(&mut self, id: &str, leg: DeliveryId, kind: RepairKind) -> Result<()> {
        let mut selection = Selection::default();
        (selection.ids, selection.endpoint) = (vec![id.to_owned()], Some(leg.1.clone()));
        let (repair, fact) = match kind {
            RepairKind::Retry => (Repair::retry(), Fact::Retried(leg)),
            RepairKind::Skip => (Repair::skip(), Fact::Waived(leg)),
            RepairKind::Amend => (Repair::patch(r#"{"note": "amended"}"#), Fact::Amended(leg)),
            RepairKind::Mend => (Repair::patch(r#"{"total": 2}"#), Fact::Amended(leg)),
        };
        let repair = repair.even_if_outcome_unknown(true);
        match self.shop.plan_repair(&selection, &repair) {
            Err(Error::Invalid { .. }) => Ok(()),
            Ok(plan) if plan.count == 0 => Ok(()),
            plan => {
                plan?;
                self.journal.note(fact);
                self.shop.repair(&selection, &repair, &operator()).map(drop)
            }
        }
    }

    /// Takes a quarantined or skipped delivery more often than one that is on its way.
    pub(super) fn repair_any(&mut self) -> Result<()> {
        let any_state = self.random.u8(..4) == 0;
        let deliveries: Vec<(String, u64, String)> = self.shop.read(|file| {
            let mut query = file.prepare_cached(
                "SELECT r.id, o.number, p.name FROM sealpost_deliveries AS d
                 JOIN sealpost_routed AS r ON r.position = d.event JOIN sealpost_endpoints AS p ON p.number = d.endpoint
                 JOIN sealpost_routed AS first ON first.position = coalesce(r.original, r.position)
                 JOIN orders AS o ON o.event = first.id
                 WHERE d.state IN ('quarantined', 'skipped') OR (?1 AND d.state = 'pending') ORDER BY 1, 3",
            )?;
            Ok(query.query_map([any_state], |row| row.try_into())?.collect::<Result<_, _>>()?)
        })?;
        let Some((id, number, endpoint)) = self.random.choice(deliveries) else { return Ok(()) };
        use RepairKind::{Amend, Mend, Retry, Skip};
        let kind = self.random.choice([Retry, Retry, Retry, Skip, Amend, Mend]).unwrap();
        self.repair(&id, (number, endpoint), kind)
    }

    pub(super) fn repair_messages(&mut self) -> Result<()> {
        let repair = if self.random.bool() { Repair::retry() } else { Repair::skip() };
        self.note(format!("the warehouse's quarantine gets a {repair:?}"));
        let Some((warehouse, _)) = &self.warehouse else { return Ok(()) };
        warehouse.repair_inbox(&MessageSelection::default(), &repair, &operator()).map(drop)
    }

    /// Half of the replays are left for later, as by a command that was interrupted.
    pub(super) fn replay(&mut self) -> Result<()> {
        let name = self.any_endpoint();
        if self.endpoints.get(name).is_some_and(|endpoint| !endpoint.shadow) {
            let is_wanted = |event_type: &str| self.subscribers(event_type).iter().any(|it| it == name);
            upkeep::start_replay(&self.shop, name, is_wanted, &self.journal)?;
        }
        if self.random.bool() { upkeep::continue_replays(&self.shop) } else { Ok(()) }
    }

    pub(super) fn cancel_replay(&mut self) -> Result<()> {
        let Some(replay) = self.shop.replays(1)?.pop() else { return Ok(()) };
        self.journal.note(Fact::ReplaysWaived(replay.endpoint));
        self.shop.cancel_replay(replay.number, &operator()).map(drop)
    }

    /// The warehouse keeps its dedup keys for the default time, which no history outlasts.
    pub(super) fn prune(&mut self) -> Result<()> {
        let age = Duration::from_secs(self.random.choice([0, 0, 10, 3600]).unwrap());
        upkeep::prune(&self.shop, age, self.archives, &self.journal)?;
        let retention = Retention::default().payloads(age);
        self.warehouse.iter().try_for_each(|(warehouse, _)| warehouse.prune(&retention).map(drop))
    }

    pub(super) fn erase(&mut self) -> Result<()> {
        upkeep::erase(&self.shop, self.random.u32(..), &self.journal)
    }

    pub(super) fn back_up(&mut self) -> Result<()> {
        upkeep::back_up(&self.shop, format!("backup-{}.db", self.journal.len()), &self.journal)
    }
}
