//! A box that joins by itself, once its hub can be reached.

use std::env;

use http::Response;
use secrecy::ExposeSecret;

use super::code::Code;
use super::{invite, joining, order, terms};
use crate::dispatch::route;
use crate::tables::peers::{self, HubAddress};
use crate::tables::{invitations, leases, state};
use crate::transport::NoAnswer;
use crate::{Actor, Endpoint, Result, Secret, Store};

impl Store {
    /// Has a [`Link`](crate::Link) do what [`join_hub`](Self::join_hub) does, as soon as it can. Until then no event is
    /// pruned, and the hub is later sent those that are not routed yet, and all from now on.
    ///
    /// Call it at every start, before adding endpoints. It joins once: later calls only change the hub's settings, and
    /// do not read the code. `code` may be a `file:` or `env:` reference, which is read anew at each try.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) if the code cannot be read, the name is taken, or a setting cannot work.
    pub fn join_hub_later(&self, code: impl Into<Secret>, hub: Endpoint) -> Result<()> {
        let known = self.read(|connection| invite::existing(connection, &hub.name))?.filter(|it| it.hub.is_some());
        let old =
            known.as_ref().map(|known| self.read(|connection| order::endpoint_of(connection, known))).transpose()?;
        let hub = keeping_terms(hub, old.as_ref());
        if known.as_ref().is_some_and(|known| known.key.is_some()) {
            return self.add_endpoint(hub);
        }
        let code = code.into().relative_to(env::current_dir().unwrap_or_default());
        let Code { secret, hub: address } = read(&code).and_then(|text| Code::read(&text))?;
        if self.read(|connection| invitations::has_joined_with(connection, secret.id()))? {
            let name = &hub.name;
            tracing::warn!(
                "{name} is no peer, and this box has used its code; to join again, run `sealpost peer join`"
            );
            return Ok(());
        }
        let (settings, routed) = (invite::checked_settings(self, &hub)?, self.read(state::log_ends)?.0);
        self.write(|tx| {
            joining::check_code(tx, &secret, &hub.name)?;
            // First, so that a kill during the routing that follows cannot make these events look like older ones.
            let endpoint = crate::tables::endpoints::number_or_add(tx, &hub.name)?;
            invitations::set_own_code(tx, endpoint, None, routed)
        })?;
        route::catch_up(self)?;
        self.write(|tx| {
            let endpoint = invite::save(tx, &hub.name, &settings)?;
            if peers::numbered(tx, endpoint)?.is_some_and(|it| it.key.is_none()) {
                peers::set_hub(tx, endpoint, &address, None)?;
                invitations::set_own_code(tx, endpoint, Some(code.as_written()), routed)?;
            }
            terms::send_missed(tx, endpoint, old.as_ref().map_or(&[], |old| &old.settings.types), &hub)
        })
    }
}

/// What the code's terms have settled stays, unless it is given.
fn keeping_terms(mut hub: Endpoint, old: Option<&Endpoint>) -> Endpoint {
    if !hub.was_given_types() {
        let follows = old.is_none_or(|old| old.settings.peer().send_accepted);
        hub = hub.types(old.map_or(&[][..], Endpoint::event_types)).send_accepted(follows);
    }
    let managed = hub.settings.peer().managed.or(old.and_then(|old| old.settings.peer().managed));
    managed.into_iter().fold(hub, Endpoint::managed)
}

fn read(code: &Secret) -> Result<String> {
    let text = code.resolve().map_err(|error| error.within("the code to join with"))?;
    Ok(text.expose_secret().to_owned())
}

/// Tries once, and returns whether there is no more to do. `status` shows a failure, and counts the hub as away if it
/// `has_lasted`.
pub(crate) fn attempt(
    store: &Store,
    endpoint: i64,
    has_lasted: bool,
    post: impl FnOnce(&HubAddress, &Endpoint, &[u8]) -> Result<Result<Response<Vec<u8>>, NoAnswer>>,
) -> Result<bool> {
    let waiting = |file: &rusqlite::Connection| {
        let code = invitations::own_code(file, endpoint)?.and_then(|(code, _)| code);
        Ok(peers::numbered(file, endpoint)?.zip(code))
    };
    let Some((peer, code)) = store.read(waiting)? else { return Ok(true) };
    let hub = store.read(|connection| order::endpoint_of(connection, &peer))?;
    let joined = read(&code.into()).and_then(|code| {
        joining::join(store, &code, &hub, (&Actor::new("sealpost"), true), |at, request| post(at, &hub, request))
    });
    let Err(error) = joined else {
        tracing::info!("joined the hub");
        return Ok(true);
    };
    let cause = format!("this box has not joined, keeps its events and tries again: {}", error.one_line());
    if peer.last_error.as_ref() != Some(&cause) {
        tracing::warn!("{cause}");
    }
    store.write_in_background(|tx| match waiting(tx)? {
        Some(_) => leases::set_failure(tx, endpoint, Some(&cause), has_lasted).and(Ok(false)),
        None => Ok(true),
    })
}
