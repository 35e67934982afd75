//! Adding, changing, pausing and removing endpoints. Each change reaches running relays.

use super::{local, route};
use crate::outbox::endpoint::{Endpoint, stored};
use crate::store::{Actor, Store, Tx};
use crate::tables::deliveries::{self, DeliveryState};
use crate::tables::{audit, backfills, endpoints, leases, peers, state};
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
        self.store_endpoints(&[endpoint], false)
    }

    /// Adds all the endpoints of a config file, in one transaction, as [`add_endpoint`](Self::add_endpoint) adds one.
    ///
    /// Returns the names of those that an earlier call added and this one lacks. They stay, and go on getting events.
    ///
    /// # Errors
    /// As [`add_endpoint`](Self::add_endpoint). Then none is added.
    pub fn add_configured_endpoints(&self, configured: impl IntoIterator<Item = Endpoint>) -> Result<Vec<String>> {
        let configured = Vec::from_iter(configured);
        self.store_endpoints(&configured, true)?;
        let mut left = self.read(endpoints::configured)?;
        for endpoint in &configured {
            left.remove(&endpoint.name);
        }
        Ok(Vec::from_iter(left))
    }

    fn store_endpoints(&self, given: &[Endpoint], is_configured: bool) -> Result<()> {
        let (mut changes, mut moved) = (Vec::new(), Vec::new());
        for endpoint in given {
            transport::check(endpoint)?;
            let settings = endpoint.to_stored()?;
            let (stored, was_configured) = self.read(|connection| {
                Ok((
                    endpoints::settings(connection, &endpoint.name)?,
                    endpoints::is_configured(connection, &endpoint.name)?,
                ))
            })?;
            if stored.as_ref() != Some(&settings) {
                changes.push((endpoint, settings));
            } else if was_configured != is_configured {
                moved.push(&endpoint.name);
            }
        }
        // Moving into or out of the config changes no route, so it must not wait for a backlog to be routed.
        if !moved.is_empty() {
            self.write(|tx| moved.iter().try_for_each(|name| endpoints::set_configured(tx, name, is_configured)))?;
        }
        if changes.is_empty() {
            return Ok(());
        }
        route::catch_up(self)?;
        self.write(|tx| {
            route::to_end(tx)?;
            state::announce_change(tx)?;
            for (endpoint, settings) in &changes {
                check_peer(tx, endpoint)?;
                if endpoint.settings.local {
                    local::add_source(tx, endpoint)?;
                }
                let number = endpoints::number_or_add(tx, &endpoint.name)?;
                endpoints::set_settings(tx, number, settings, is_configured)?;
                if !endpoint.settings.holds_lanes() {
                    deliveries::unblock_lanes(tx, number)?;
                }
                try_again_now(tx, number)?;
            }
            Ok(())
        })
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
        self.write(|tx| pause(tx, stored::find(tx, name)?.0, name, actor))
    }

    /// Starts sending to a paused endpoint again. Returns whether it was paused.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is no such endpoint.
    pub fn resume_endpoint(&self, name: &str, actor: &Actor) -> Result<bool> {
        self.write(|tx| {
            let (number, _) = stored::find(tx, name)?;
            let was_paused = endpoints::resume(tx, number)?;
            if was_paused {
                try_again_now(tx, number)?;
                audit::record(tx, actor, "resume", &format!("endpoint {name}"))?;
                state::announce_change(tx)?;
            }
            Ok(was_paused)
        })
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

/// Only an invitation or a join makes a peer, and only its removal ends one.
fn check_peer(tx: &Tx<'_>, endpoint: &Endpoint) -> Result<()> {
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
    let was_running = endpoints::pause(tx, number, actor.reason.as_deref())?;
    if was_running {
        audit::record(tx, actor, "pause", &format!("endpoint {name}"))?;
        state::announce_change(tx)?;
    }
    Ok(was_running)
}

/// Whoever corrects or resumes an endpoint expects to see the result now, and not after the next probe.
fn try_again_now(tx: &Tx<'_>, number: i64) -> Result<()> {
    leases::clear_wait(tx, number)?;
    deliveries::hurry_after_outage(tx, number)
}
