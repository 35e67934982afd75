//! Adding, changing, pausing and removing endpoints. Each change reaches running relays.

use crate::dispatch::{local, route};
use crate::outbox::endpoint::Settings;
use crate::outbox::endpoint::{Endpoint, Merged, stored};
use crate::store::{Actor, Store, Tx};
use crate::tables::deliveries::{self, DeliveryState};
use crate::tables::wait_clocks::{self, WaitClock};
use crate::tables::{audit, backfills, batches, endpoints, groups, leases, mirrors, peers, state};
use crate::{Error, Result, limits, transport};

impl Store {
    /// Stores an endpoint, or updates the one with its name and keeps that one's pause and backlog.
    ///
    /// A program can call this at every start. The endpoint gets the events committed from now on; a replay sends it
    /// earlier ones.
    ///
    /// # Errors
    /// [`Error::Invalid`] names a setting that cannot work, or a secret that cannot be read.
    pub fn add_endpoint(&self, endpoint: Endpoint) -> Result<()> {
        self.store_endpoints(&[endpoint], None, &[])
    }

    /// Stores endpoints that come from `config`, and pauses those that have `left` it, in one transaction.
    pub(super) fn store_endpoints(&self, given: &[Endpoint], config: Option<&str>, left: &[String]) -> Result<()> {
        // An invitation or a join makes a peer, so no config owns it.
        let config_of = |endpoint: &Endpoint| config.filter(|_| !endpoint.is_peer());
        let (mut changes, mut moved) = (Vec::new(), Vec::new());
        for endpoint in given {
            let stored = self.read(|connection| endpoints::settings(connection, &endpoint.name))?;
            let settings = checked_settings(endpoint, stored.as_deref())?;
            if stored.as_ref() != Some(&settings) {
                changes.push((endpoint, settings));
            }
            if !self.read(|connection| endpoints::is_from(connection, &endpoint.name, config_of(endpoint)))? {
                moved.push(endpoint);
            }
        }
        if changes.is_empty() && moved.is_empty() && left.is_empty() {
            return Ok(());
        }
        // Only new settings change a route, and so have to wait for a backlog to be routed.
        if !changes.is_empty() {
            route::catch_up(self)?;
        }
        self.write(|tx| {
            if !changes.is_empty() {
                route::to_end(tx)?;
                state::announce_change(tx)?;
            }
            for (endpoint, settings) in &changes {
                check_peer(tx, endpoint)?;
                if endpoint.settings.is_local() {
                    local::add_source(tx, endpoint)?;
                }
                save(tx, &endpoint.name, settings).and_then(|number| try_again_now(tx, number))?;
            }
            for endpoint in &moved {
                let number = endpoints::number_or_add(tx, &endpoint.name)?;
                if endpoints::set_config(tx, number, config_of(endpoint))? {
                    resume(tx, number, &endpoint.name, &Actor::new("sealpost").because("it was put back"))?;
                }
            }
            left.iter().try_for_each(|name| {
                let number = endpoints::number_or_add(tx, name)?;
                endpoints::leave_config(tx, number)?;
                pause(tx, number, name, &Actor::new("sealpost").because("it has left the config")).map(drop)
            })
        })
    }

    /// Checks that messages can be forwarded to this endpoint, or alerts sent to it.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there has never been such an endpoint, and [`Error::Invalid`] if it was not given
    /// [`types`](Endpoint::types).
    pub fn check_target(&self, name: &str) -> Result<()> {
        self.read(|connection| stored::check_target(connection, name))
    }

    /// Every endpoint, by name. One with a setting that this build does not know is listed, and cannot be added as it is.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn endpoints(&self) -> Result<Vec<Endpoint>> {
        let mut endpoints: Vec<_> =
            self.read(stored::load)?.values().map(|endpoint| Endpoint::clone(endpoint)).collect();
        endpoints.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(endpoints)
    }

    /// The endpoint with this name.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is no such endpoint.
    pub fn endpoint(&self, name: &str) -> Result<Endpoint> {
        self.read(|connection| Ok(Endpoint::clone(&stored::find(connection, name)?.1)))
    }

    /// Stops sending to an endpoint. Its events wait in the file. Returns whether it was running.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is no such endpoint.
    pub fn pause_endpoint(&self, name: &str, actor: &Actor) -> Result<bool> {
        self.write(|tx| {
            let (number, _) = stored::find(tx, name)?;
            endpoints::stay_paused(tx, number)?;
            pause(tx, number, name, actor)
        })
    }

    /// Starts sending to a paused endpoint again. Returns whether it was paused.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is no such endpoint.
    pub fn resume_endpoint(&self, name: &str, actor: &Actor) -> Result<bool> {
        self.write(|tx| resume(tx, stored::find(tx, name)?.0, name, actor))
    }

    /// Removes an endpoint, and returns how many undelivered events it had.
    ///
    /// With `cancel_backlog` they stay in the file as cancelled, with the reason. A large backlog takes many short
    /// transactions, and the endpoint is paused from the first. If that is cut short, call this again.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is no such endpoint, and [`Error::Invalid`] if it has undelivered events and
    /// `cancel_backlog` is false.
    pub fn remove_endpoint(&self, name: &str, cancel_backlog: bool, actor: &Actor) -> Result<u64> {
        let (number, _) = self.read(|connection| stored::find(connection, name))?;
        let because = actor.reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"));
        let (reason, mut cancelled) = (format!("{} removed the endpoint{because}", actor.name), 0);
        route::catch_up(self)?;
        let mut remove_slice = |tx: &Tx<'_>| {
            route::to_end(tx)?;
            let backlog = if cancel_backlog { 0 } else { deliveries::backlog(tx, number)? };
            if backlog > 0 {
                return Err(Error::invalid(
                    format!("endpoint {name:?} has {backlog} undelivered events"),
                    "let them drain, pause it instead, or remove it with --cancel-backlog",
                ));
            }
            let slice = deliveries::some_of_backlog(tx, number, limits::REPLAY_BATCH)?;
            for key in &slice {
                cancelled += u64::from(deliveries::end(tx, *key, DeliveryState::Cancelled, Some(&reason))?);
            }
            if slice.len() == limits::REPLAY_BATCH {
                // A relay would otherwise send the events that waited behind the cancelled ones.
                pause(tx, number, name, &actor.clone().because("it is being removed"))?;
                return Ok(false);
            }
            peers::remove(tx, number)?;
            backfills::forget_endpoint(tx, name)?;
            endpoints::remove(tx, number)?;
            state::announce_change(tx)?;
            audit::record(tx, actor, "remove", &format!("endpoint {name}, {cancelled} deliveries cancelled"))?;
            Ok(true)
        };
        while !self.write_in_background(&mut remove_slice)? {}
        Ok(cancelled)
    }
}

/// The settings to store for an endpoint that has `stored` now.
pub(crate) fn checked_settings(endpoint: &Endpoint, stored: Option<&str>) -> Result<String> {
    let Merged { json, kept } = endpoint.merge(stored)?;
    // A peer's section may be only a part of its settings. And the file holds no command, so that is checked as given.
    if !endpoint.is_peer() {
        transport::check(endpoint)?;
    }
    if endpoint.is_peer() || !kept.is_empty() {
        transport::check(&Endpoint::from_stored(&endpoint.name, &json))?;
    }
    for (key, line) in kept {
        let (noun, name) = (endpoint.noun(), &endpoint.name);
        tracing::warn!("{noun} {name} keeps its {key}, which was left out; to lift that limit, give it `{line}`");
    }
    Ok(json)
}

/// Writes an endpoint's settings, and returns its number.
pub(crate) fn save(tx: &Tx<'_>, name: &str, settings: &str) -> Result<i64> {
    let number = endpoints::number_or_add(tx, name)?;
    let old = endpoints::settings(tx, name)?.map(|old| Endpoint::from_stored(name, &old).settings);
    let new = Endpoint::from_stored(name, settings).settings;
    endpoints::set_settings(tx, number, settings)?;
    mirrors::set_tables(tx, number, &new.peer().mirror)?;
    if old.as_ref().is_some_and(|old| (&old.when, old.personal_data) != (&new.when, new.personal_data)) {
        mirrors::restart(tx, Some(number), None)?;
    }
    fit_backlog(tx, number, old.as_ref(), &new).map(|()| number)
}

/// Brings deliveries that were made under the `old` settings in line with the `new` ones.
pub(crate) fn fit_backlog(tx: &Tx<'_>, number: i64, old: Option<&Settings>, new: &Settings) -> Result<()> {
    if new.idempotency_window.is_some() && old.is_some_and(|old| old.idempotency_window.is_none()) {
        deliveries::start_windows_of_unknowns(tx, number)?;
    }
    if new.batch.is_some() && old.is_some_and(|old| old.batch.is_none()) {
        batches::keep_unsure_alone(tx, number)?;
    }
    if !new.holds_lanes() {
        deliveries::unblock_lanes(tx, number)?;
    }
    if new.expire_after.is_empty() { wait_clocks::remove(tx, number) } else { WaitClock::tick(tx, number).map(drop) }
}

/// Only an invitation or a join makes a peer, and only its removal ends one.
fn check_peer(tx: &Tx<'_>, endpoint: &Endpoint) -> Result<()> {
    if let Some(group) = groups::of_peer(tx, &endpoint.name)? {
        let hint = format!("change the group, or take it out with `sealpost peer set {} --no-group`", endpoint.name);
        return Err(Error::invalid(format!("peer {:?} has the settings of group {group}", endpoint.name), hint));
    }
    let (problem, hint) = match (peers::named(tx, &endpoint.name)?, endpoint.is_peer()) {
        (Some(_), false) => {
            ("a peer has this name", "choose another, or set peer = true to change what the peer is sent")
        }
        (None, true) => {
            ("there is no peer of this name", "run `sealpost peer invite` or `peer join` first, or drop it")
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(problem, hint).within(endpoint.label()))
}

pub(super) fn pause(tx: &Tx<'_>, number: i64, name: &str, actor: &Actor) -> Result<bool> {
    let was_running =
        wait_clocks::around_pause(tx, Some(number), || endpoints::pause(tx, number, actor.reason.as_deref()))?;
    if was_running {
        audit::record(tx, actor, "pause", &format!("endpoint {name}"))?;
        state::announce_change(tx)?;
    }
    Ok(was_running)
}

fn resume(tx: &Tx<'_>, number: i64, name: &str, actor: &Actor) -> Result<bool> {
    let was_paused = wait_clocks::around_pause(tx, Some(number), || endpoints::resume(tx, number))?;
    if was_paused {
        try_again_now(tx, number)?;
        audit::record(tx, actor, "resume", &format!("endpoint {name}"))?;
        state::announce_change(tx)?;
    }
    Ok(was_paused)
}

/// Whoever corrects or resumes an endpoint expects to see the result now, and not after the next probe.
fn try_again_now(tx: &Tx<'_>, number: i64) -> Result<()> {
    leases::clear_wait(tx, number)?;
    deliveries::hurry_after_outage(tx, number)
}
