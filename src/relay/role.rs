//! Noticing that a file is a copy, and making a copy the live file.

use crate::clock::Millis;
use crate::dispatch::route;
use crate::probe::kill_point;
use crate::store::{migrate, schema};
use crate::tables::role::{self, FileRole, Note};
use crate::tables::{audit, deliveries, file, leases, mirrors, peer_quarantine, state, wait_clocks};
use crate::{Actor, Result, Store, Tx};

impl Store {
    /// Whether this is the live file, a copy of it, or retired.
    ///
    /// It is a copy if it is both another file and in another place than at the last start of a relay or a link.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn role(&self) -> Result<FileRole> {
        self.read(|file| match migrate::format(file, self.path())? {
            schema::CURRENT => role::read(file, self.place()),
            _ => Ok(FileRole::Live),
        })
    }

    /// Fails unless this is the live file.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) says what it is instead, and the way out.
    pub fn check_live(&self) -> Result<()> {
        self.read(role::note)?.check_live(self.place())
    }

    /// Makes a copy the live file, and returns whether it was a copy. Running relays and links start to send.
    ///
    /// As after a [`restore`](Self::restore), it gets a new origin, and at an endpoint with an idempotency window its
    /// backlog counts as sent when it was copied. A pause stays. Stop the original first: nothing here can.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if the file is retired. Also if it cannot be written.
    pub fn adopt(&self, actor: &Actor) -> Result<bool> {
        if self.role()? == FileRole::Retired { self.check_live().map(|()| false) } else { self.adopt_retired(actor) }
    }

    /// As [`adopt`](Self::adopt), and also revives a file that a [move](Self::move_file) has retired.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn adopt_retired(&self, actor: &Actor) -> Result<bool> {
        if self.role()? == FileRole::Live {
            return Ok(false);
        }
        route::catch_up(self)?;
        kill_point!(Adopt);
        self.write(|tx| {
            let note = role::note(tx)?;
            let was = note.role(self.place());
            if was == FileRole::Live {
                return Ok(false);
            }
            take_over(tx, file::backup_time(tx, schema::CURRENT)?, note.copied_until)?;
            state::renew_origin(tx, &self.random().id(tx.now()))?;
            kill_point!(Adopt);
            role::save(tx, &Note { place: Some(self.place().clone()), ..Note::default() })?;
            audit::record(tx, actor, "adopt", &format!("file {}, which was {was}", self.place().path))?;
            state::announce_change(tx).map(|()| true)
        })
    }

    /// For the start of a relay or a link. A failure does not stop that, since the file's role is known without it.
    pub(crate) fn note_place(&self) {
        let noted = self.read(|file| Ok(self.needs_new_note(&role::note(file)?))).and_then(|needs| match needs {
            Some(FileRole::Copy) => route::catch_up(self).and_then(|()| self.write(renew_note)),
            Some(_) => self.write(renew_note),
            None => Ok(()),
        });
        if let Err(error) = noted {
            tracing::warn!(cause = error.one_line(), "cannot note where the file is; the next start tries again");
        }
    }

    fn needs_new_note(&self, note: &Note) -> Option<FileRole> {
        Some(note.role(self.place())).filter(|role| match role {
            FileRole::Live => note.place.as_ref() != Some(self.place()),
            FileRole::Copy => note.copied_until.is_none(),
            FileRole::Retired => false,
        })
    }
}

fn renew_note(tx: &Tx<'_>) -> Result<()> {
    let (store, note) = (tx.store(), role::note(tx)?);
    match store.needs_new_note(&note) {
        // From here on its events are its own. They repeat the original's sequences, and only it can have sent them.
        Some(FileRole::Copy) => {
            state::set_backed_up_at(tx, Some(file::backup_time(tx, schema::CURRENT)?))?;
            route::to_end(tx)?;
            state::renew_origin(tx, &store.random().id(tx.now()))?;
            role::save(tx, &Note { copied_until: Some(state::log_ends(tx)?.1), ..note })
        }
        Some(_) => role::save(tx, &Note { place: Some(store.place().clone()), ..Note::default() }),
        None => Ok(()),
    }
}

/// Makes a file fit to send in the place of the one that it was copied from at `taken_at`. A new origin must follow.
pub(crate) fn take_over(tx: &Tx<'_>, taken_at: Millis, copied_until: Option<i64>) -> Result<()> {
    wait_clocks::stop_all(tx)?;
    mirrors::restart(tx, None, None)?;
    peer_quarantine::forget_repairs(tx)?;
    // Under the old origin, since the original may have sent these with it.
    route::to_end(tx)?;
    deliveries::start_idempotency_windows(tx, taken_at, copied_until.unwrap_or(i64::MAX))?;
    state::set_backed_up_at(tx, None)?;
    leases::give_up_all(tx)
}
