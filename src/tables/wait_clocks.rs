//! The time in which an endpoint could have been sent to. It goes by the system's uptime, and stands still in a pause.

use rusqlite::Connection;

use super::select::{self, fields};
use super::{endpoints, execute, pause};
use crate::clock::{self, Clock, Millis};
use crate::probe::planted_bug;
use crate::{Result, Tx, limits};

/// `schema/3/backlog.sql` explains the fields.
#[derive(Clone, Default)]
pub(crate) struct WaitClock {
    pub(crate) counted: Millis,
    boot: Option<String>,
    uptime: Millis,
    pub(crate) at: Millis,
    pub(crate) steady_since: Millis,
}

impl WaitClock {
    /// As it was last saved.
    pub(crate) fn load(connection: &Connection, endpoint: i64) -> Result<Self> {
        let sql = "SELECT counted, boot, uptime, at, steady_since FROM sealpost_wait_clocks WHERE endpoint = ?1";
        let saved =
            select::first(connection, sql, [endpoint], fields!(WaitClock: counted, boot, uptime, at, steady_since));
        Ok(saved?.unwrap_or_default())
    }

    pub(crate) fn now(connection: &Connection, endpoint: i64, clock: &Clock) -> Result<Self> {
        let (last, at) = (Self::load(connection, endpoint)?, clock.now());
        let is_paused = pause::is_on(connection)? || endpoints::is_paused(connection, endpoint)?;
        let (boot, uptime) = clock.uptime().filter(|_| !is_paused).unzip();
        let passed = uptime.filter(|_| boot == last.boot).map(|uptime| (uptime - last.uptime).max(0));
        planted_bug!(ExpireByTheClock => return Ok(Self { counted: last.counted + (at - last.at).max(0), at, ..last }));
        let is_steady =
            passed.is_some_and(|passed| (at - last.at - passed).abs() <= clock::millis(limits::CLOCK_DRIFT));
        let steady_since = if is_steady { last.steady_since } else { at };
        Ok(Self { counted: last.counted + passed.unwrap_or(0), boot, uptime: uptime.unwrap_or(0), at, steady_since })
    }

    /// Reads the present and saves it.
    pub(crate) fn tick(tx: &Tx<'_>, endpoint: i64) -> Result<Self> {
        let it = Self::now(tx, endpoint, tx.store().clock())?;
        let sql = "INSERT OR REPLACE INTO sealpost_wait_clocks VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        execute(tx, sql, (endpoint, it.counted, &it.boot, it.uptime, it.at, it.steady_since)).and(Ok(it))
    }

    /// Whether time goes uncounted until this reading is saved in place of `saved`.
    pub(crate) fn starts_anew(&self, saved: &Self) -> bool {
        self.boot.is_some() && self.boot != saved.boot
    }
}

/// Begins or ends the pause of one endpoint, or of all, with the time up to it counted as it was.
pub(crate) fn around_pause<T>(tx: &Tx<'_>, endpoint: Option<i64>, change: impl FnOnce() -> Result<T>) -> Result<T> {
    let sql = "SELECT endpoint FROM sealpost_wait_clocks WHERE endpoint = coalesce(?1, endpoint)";
    let endpoints: Vec<i64> = select::all(tx, sql, [endpoint], select::value)?;
    let tick = || endpoints.iter().try_for_each(|endpoint| WaitClock::tick(tx, *endpoint).map(drop));
    tick().and_then(|()| change()).and_then(|changed| tick().and(Ok(changed)))
}

/// For a copy of the file, which cannot know what pauses the original has had since.
pub(crate) fn stop_all(tx: &Tx<'_>) -> Result<()> {
    execute(tx, "UPDATE sealpost_wait_clocks SET boot = NULL", [])
}

pub(crate) fn exist(connection: &Connection) -> Result<bool> {
    select::exists(connection, "SELECT 1 FROM sealpost_wait_clocks", [])
}

pub(crate) fn remove(tx: &Tx<'_>, endpoint: i64) -> Result<()> {
    execute(tx, "DELETE FROM sealpost_wait_clocks WHERE endpoint = ?1", [endpoint])
}
