//! A refresh token that its provider may replace at each use. To lose the latest is to need a person to sign in again.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Instant;
use std::{io, thread};

use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use crate::store::lock_file;
use crate::tables::grants;
use crate::{Error, Result, Store, limits};

pub(super) struct RefreshToken {
    /// None while settings are only checked.
    store: Option<Store>,
    endpoint: String,
    first: SecretString,
    grant: String,
    /// A new token that the file would not take, and the lock, which keeps others from using the old one meanwhile.
    unsaved: Option<(SecretString, File)>,
}

/// What a provider's answer means for the refresh token.
pub(super) enum Fate {
    /// It worked, and may have been replaced.
    Used(Option<SecretString>),
    Refused,
    /// The same one is tried again. Providers that rotate allow that for a while, in case their answer was lost.
    Unknown,
}

impl RefreshToken {
    pub(super) fn new(first: SecretString, endpoint: &str, store: Option<&Store>) -> Self {
        let grant = hex::encode(Sha256::digest(first.expose_secret()));
        Self { store: store.cloned(), endpoint: endpoint.to_owned(), first, grant, unsaved: None }
    }

    /// Lends the latest token to `refresh`, while no other thread or program has it. What that gives is returned only
    /// once any new token is on disk.
    pub(super) fn spend<T>(
        &mut self,
        deadline: Instant,
        refresh: impl FnOnce(&SecretString) -> (Fate, T),
    ) -> Result<T> {
        let store = self.store.clone().ok_or_else(|| {
            Error::invalid(
                "a refresh token is kept in the database",
                "run `sealpost init`, or use `Store::test_endpoint`",
            )
        })?;
        store.check_live()?;
        self.save(&store)?;
        let lock = lock(store.path(), &self.grant, deadline)
            .map_err(|error| Error::io("cannot lock the refresh token", error))?;
        let token = store.read(|file| grants::token(file, &self.grant))?.unwrap_or_else(|| self.first.clone());
        let (fate, result) = refresh(&token);
        match fate {
            Fate::Used(Some(new)) if new.expose_secret() != token.expose_secret() => {
                self.unsaved = Some((new, lock));
                self.save(&store)?;
            }
            Fate::Used(_) | Fate::Refused => {
                store.write(|tx| grants::set_refused(tx, &self.endpoint, matches!(fate, Fate::Refused)))?;
            }
            Fate::Unknown => {}
        }
        Ok(result)
    }

    fn save(&mut self, store: &Store) -> Result<()> {
        let Some((token, _)) = &self.unsaved else { return Ok(()) };
        store.write(|tx| {
            grants::rotate(tx, &self.grant, token).and_then(|()| grants::set_refused(tx, &self.endpoint, false))
        })?;
        self.unsaved = None;
        Ok(())
    }
}

impl Drop for RefreshToken {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.store.clone().map(|store| self.save(&store)) {
            tracing::error!(endpoint = self.endpoint, cause = error.one_line(), "a new refresh token cannot be saved");
        }
    }
}

fn lock(database: &Path, grant: &str, deadline: Instant) -> io::Result<File> {
    let file = lock_file::open(database, &format!("grant-{}", &grant[..16]))?;
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => thread::sleep(limits::POLL_BUSY),
            locked => return locked.map(|()| file).map_err(io::Error::from),
        }
    }
}
