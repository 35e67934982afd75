//! Giving an endpoint another name.

use super::alerts::AlertRules;
use crate::dispatch::route;
use crate::outbox::endpoint::stored;
use crate::probe::kill_point;
use crate::relay::endpoints::fit_backlog;
use crate::tables::sources::{self, LOCAL_PROVIDER, REPLY_PROVIDER};
use crate::tables::wait_clocks::WaitClock;
use crate::tables::{alerts, audit, endpoints, renames, state};
use crate::{Actor, Endpoint, Error, Result, Store, Tx, text};

impl Store {
    /// Renames an endpoint, with its backlog, its history and its idempotency keys, in one transaction. Its replies or
    /// local messages move to the source of the new name. Alert rules and peers that name it follow.
    ///
    /// If `new` exists already, it keeps its own settings, and takes from `old` a person's pause and the deliveries
    /// that it has not got. Returns whether that was so.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is no endpoint `old`. [`Error::Invalid`] if either is a peer, `new` cannot be
    /// its name, or `new` takes personal data and `old` does not.
    pub fn rename_endpoint(&self, old: &str, new: &str, actor: &Actor) -> Result<bool> {
        let (_, endpoint) = self.read(|connection| stored::find(connection, old))?;
        if !endpoint.settings.personal_data && self.endpoint(new).is_ok_and(|it| it.settings.personal_data) {
            return Err(Error::invalid(
                format!("{old} takes no personal data, and its events would go to {new} with it"),
                format!("set `personal_data = false` for {new} and run `sealpost init`, or else remove {old}"),
            ));
        }
        self.rename_or_merge(old, new, actor)
    }

    pub(super) fn rename_or_merge(&self, old: &str, new: &str, actor: &Actor) -> Result<bool> {
        route::catch_up(self)?;
        self.write(|tx| {
            route::to_end(tx)?;
            let (number, endpoint) = stored::find(tx, old)?;
            let taker = endpoints::settings(tx, new)?.map(|settings| Endpoint::from_stored(new, &settings));
            let has_source = check(tx, &endpoint, new, taker.as_ref())?;
            let other = endpoints::number_or_add(tx, new)?;
            if taker.is_some() || renames::has_flows(tx, other)? {
                renames::unshare_filtered(tx, number, other)?;
            }
            // The row that stays keeps its lease, so that a request in flight is not sent again.
            let (from, into, first_as_new) = match taker {
                Some(_) => (number, other, renames::first_event(tx, other)?),
                None => renames::swap_names(tx, (number, old), (other, new)).map(|()| (other, number, None))?,
            };
            let last_as_old = first_as_new.map_or(state::log_ends(tx)?.1, |first| first - 1);
            let known = endpoints::former_names(tx)?.into_iter().filter(|(of, _)| [from, into].contains(of));
            let mut names: Vec<_> = known.flat_map(|(_, names)| names).chain([(last_as_old, old.to_owned())]).collect();
            names.sort_by_key(|(last, _)| *last);
            renames::set_former_names(tx, into, &names)?;
            kill_point!(Rename);
            WaitClock::tick(tx, into)?;
            renames::move_deliveries(tx, from, into, &format!("{old} was renamed, and {new} has the event too"))?;
            renames::hand_on_pause(tx, from, into)?;
            endpoints::remove(tx, from)?;
            fit_backlog(tx, into, Some(&endpoint.settings), &taker.as_ref().unwrap_or(&endpoint).settings)?;
            kill_point!(Rename);
            renames::rename_target(tx, old, new)?;
            if has_source {
                renames::rename_source(tx, old, new)?;
            }
            rename_in_rules(tx, old, new, has_source)?;
            audit::record(tx, actor, "rename", &format!("endpoint {old}, to {new}"))?;
            state::announce_change(tx).map(|()| taker.is_some())
        })
    }
}

/// Returns whether the endpoint has a source of its own name.
fn check(tx: &Tx<'_>, endpoint: &Endpoint, new: &str, taker: Option<&Endpoint>) -> Result<bool> {
    text::check_name("endpoint", new)?;
    let provider =
        sources::provider(tx, &endpoint.name)?.filter(|it| [REPLY_PROVIDER, LOCAL_PROVIDER].contains(&&**it));
    let (problem, hint) = if endpoint.is_peer() || taker.is_some_and(Endpoint::is_peer) {
        ("a peer cannot be renamed, or take an endpoint's events", "invite the box under the new name, and join again")
    } else if endpoint.name == new {
        ("it has that name already", "give the old name, then the new one")
    } else if provider.is_some() && sources::provider(tx, new)?.is_some_and(|other| Some(other) != provider) {
        ("it is a source too, and another kind of source has the new name", "choose another name")
    } else {
        return Ok(provider.is_some());
    };
    Err(Error::invalid(problem, hint).within(endpoint.label()))
}

fn rename_in_rules(tx: &Tx<'_>, old: &str, new: &str, has_source: bool) -> Result<()> {
    let before = AlertRules::load(tx)?;
    let mut rules = before.clone();
    rules.endpoints.iter_mut().filter(|name| *name == old).for_each(|name| *name = new.to_owned());
    if has_source && let Some(longest) = rules.silence.remove(old) {
        rules.silence.insert(new.to_owned(), longest);
    }
    if rules == before { Ok(()) } else { alerts::set_rules(tx, &serde_json::json!(rules).to_string()) }
}
