//! Groups of boxes that share their settings, and the codes that boxes join them with.

use rusqlite::Connection;
use serde::Serialize;

use super::Time;
use crate::dispatch::route;
use crate::relay::endpoints::{checked_settings, save};
use crate::tables::{audit, groups, mirrors, peers, state};
use crate::{Actor, Endpoint, Error, Result, Store, text, transport};

/// A code that lets boxes into a group. It does not hold the code itself.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GroupCode {
    /// The group.
    pub group: String,
    /// Whether a box can join with it now: it is neither closed, used up nor expired.
    pub is_open: bool,
    /// How many more it may let in.
    pub uses_left: u32,
    /// When it stops working.
    pub expires_at: Time,
    /// The peers that have joined with it, in that order.
    pub joined: Vec<String>,
    #[serde(skip)]
    secret_id: [u8; 8],
}

impl Store {
    /// Stores a group, or changes the settings of one and of all its peers. A program can call this at every start.
    ///
    /// `group` is an [`Endpoint::peer`] with the group's name. With no [`accept`](Endpoint::accept), it accepts nothing.
    ///
    /// ```
    /// # let harness = sealpost::testing::Harness::new()?;
    /// let north = sealpost::Endpoint::peer("north").when("data.region == 'north'").mirror(["products"]);
    /// harness.store().add_group(north.accept(["sale.*"]))?;
    /// # Ok::<(), sealpost::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Invalid`] names a setting that cannot work.
    pub fn add_group(&self, group: Endpoint) -> Result<()> {
        let (group, no_types) = (group.into_group(), Vec::<String>::new());
        group.check_group()?;
        let (name, stored) = (group.name.clone(), self.read(|file| groups::settings(file, &group.name))?);
        let has_accept = stored.is_some() || group.settings.peer().accept.is_some();
        let settings = checked_settings(&if has_accept { group } else { group.accept(no_types) }, stored.as_deref())?;
        if stored.as_ref() == Some(&settings) {
            return Ok(());
        }
        route::catch_up(self)?;
        self.write(|tx| {
            route::to_end(tx)?;
            groups::save(tx, &name, &settings)?;
            groups::members(tx, &name)?.iter().try_for_each(|peer| save(tx, peer, &settings).map(drop))?;
            state::announce_change(tx)
        })
    }

    /// Every group, by name.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn groups(&self) -> Result<Vec<Endpoint>> {
        Ok(self.read(groups::list)?.iter().map(|(name, settings)| Endpoint::from_stored(name, settings)).collect())
    }

    /// The group with this name.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is no such group.
    pub fn group(&self, name: &str) -> Result<Endpoint> {
        Ok(Endpoint::from_stored(name, &self.read(|connection| find(connection, name))?))
    }

    /// Gives a box the settings of a group, and a new snapshot of what that mirrors. With `None`, it leaves its group
    /// and keeps the settings as its own. What waits for it is kept.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is no such peer or group, and [`Error::Invalid`] if the peer is a hub.
    pub fn set_peer_group(&self, name: &str, group: Option<&str>, actor: &Actor) -> Result<()> {
        route::catch_up(self)?;
        self.write(|tx| {
            let peer = peers::find(tx, name)?;
            if peer.hub.is_some() {
                return Err(Error::invalid(format!("peer {name:?} is a hub"), "a box's group is set on its hub"));
            }
            if groups::of_peer(tx, name)?.as_deref() == group {
                return Ok(());
            }
            if let Some(group) = group {
                route::to_end(tx)?;
                save(tx, name, &find(tx, group)?)?;
                mirrors::restart(tx, Some(peer.endpoint), None)?;
            }
            groups::set_group(tx, peer.endpoint, group)?;
            state::announce_change(tx)?;
            audit::record(tx, actor, "group", &format!("peer {name}, to {}", group.unwrap_or("no group")))
        })
    }

    /// The codes of all groups, open or not.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn group_codes(&self) -> Result<Vec<GroupCode>> {
        self.read(|connection| {
            let describe = |code: groups::StoredCode| {
                Ok(GroupCode {
                    is_open: !code.is_closed && code.uses_left > 0 && self.now() <= code.expires_at,
                    joined: groups::joined_with(connection, code.secret_id)?,
                    uses_left: code.uses_left,
                    expires_at: Time(code.expires_at),
                    secret_id: code.secret_id,
                    group: code.group,
                })
            };
            groups::codes(connection)?.into_iter().map(describe).collect()
        })
    }

    /// The group's code that this peer joined with, if it did.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn code_of_peer(&self, name: &str) -> Result<Option<GroupCode>> {
        Ok(self.group_codes()?.into_iter().find(|code| code.joined.iter().any(|peer| peer == name)))
    }

    /// Lets no more boxes join with a code, and returns those that have.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn close_code(&self, code: &GroupCode, actor: &Actor) -> Result<Vec<String>> {
        self.write(|tx| {
            groups::close_code(tx, code.secret_id)?;
            audit::record(tx, actor, "close", &format!("group {}, its code until {}", code.group, code.expires_at))?;
            groups::joined_with(tx, code.secret_id)
        })
    }
}

impl Endpoint {
    /// Says what [`Store::add_group`] would refuse, before any file is opened.
    ///
    /// # Errors
    /// [`Error::Invalid`] names a setting that cannot work.
    pub fn check_group(&self) -> Result<()> {
        text::check_name("group", &self.name).and(text::check_name("a box's", &format!("{}-10000", self.name)))?;
        if !self.is_peer() {
            return Err(Error::invalid(format!("group {:?} is no peer", self.name), "make it with `Endpoint::peer`"));
        }
        transport::check(self)
    }
}

/// A group's settings.
pub(crate) fn find(connection: &Connection, name: &str) -> Result<String> {
    groups::settings(connection, name)?.ok_or_else(|| {
        let problem = format!("there is no group {:?}", text::excerpt(name.as_bytes()));
        Error::not_found(problem, "put it under [groups.NAME] in the config, and run `sealpost init`")
    })
}
