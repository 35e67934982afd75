//! Putting a backup in the place of the live file.

use std::path::{self, Path, PathBuf};
use std::{fs, io};

use rusqlite::{Connection, OpenFlags};
use serde::Serialize;
use tempfile::TempPath;

use super::backup::{copy, draft_for, time_in_a_name, unwritable};
use super::decisions::{self, Kinship};
use super::doctor::check_tables;
use super::lock::{fold_wal, lock};
use super::{SIDE_FILES, damage, with_suffix};
use crate::clock::Clock;
use crate::ops::folder::{folder_of, sync_folder_of};
use crate::probe::kill_point;
use crate::relay::role::take_over;
use crate::store::{Place, migrate, schema};
use crate::tables::decisions::handled_since;
use crate::tables::pause::{self, Pause};
use crate::tables::role::{self, FileRole, Note};
use crate::tables::{audit, file, grants, state};
use crate::time::Time;
use crate::{Actor, Error, Result, Store};

/// What a restore did or would do, and what is left to do by hand.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Restored {
    /// The restored file.
    pub database: PathBuf,
    /// Where the file that it replaced is kept, if there was one.
    pub replaced: Option<PathBuf>,
    /// Webhooks that came from this time on are not in the backup. Ask the providers to send them again.
    pub resend_since: Time,
    /// The end of that window.
    pub resend_until: Time,
    /// The sources that the backup knows.
    pub sources: Vec<String>,
    /// The peers that it lets in. They send again what it lacks.
    pub peers: Vec<String>,
    /// Events that were undelivered in the backup. Receivers that have had them since get them again, by the same id.
    pub undelivered: u64,
    /// Messages that were still to be handled in the backup.
    pub pending_messages: u64,
    /// Whether what was decided since the backup is taken from the replaced file. It is not if that is missing,
    /// damaged, older than the backup or of another shop. A peer that was removed since is then let in again.
    pub keeps_decisions: bool,
    /// The messages that were handled since the backup. They are known only with `keeps_decisions`.
    pub handled_again: Vec<HandledAgain>,
    /// What the restored file is. A backup from another machine is a copy, until it is [adopted](Store::adopt).
    pub role: FileRole,
}

/// A message whose handling a restore undoes. What its handler did outside the file is then done twice.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HandledAgain {
    /// Its source.
    pub source: String,
    /// Its id.
    pub id: String,
    /// Whether the backup has it. Otherwise it is handled again only when it is sent again.
    pub is_in_backup: bool,
}

/// A backup that has passed its checks, and the file that it is to replace.
struct Plan {
    backup: Connection,
    /// Locked.
    replaced: Option<Connection>,
    /// The last entry of the audit log that the two share, if decisions can be kept.
    last_shared: Option<u64>,
    /// Whether the replaced file is this shop's and undamaged, and so may be written to.
    replaces_own: bool,
    note: Note,
    restored: Restored,
}

impl Store {
    /// Puts a copy of `backup` at `database`, which no program may have open. The file that is there is kept beside it.
    /// Wherever this is cut short, `database` is either the old file or the new one.
    ///
    /// The copy gets a new origin, since its sequences will repeat ones that receivers have seen. At an endpoint
    /// with an idempotency window, its undelivered events count as sent when the backup was taken.
    ///
    /// What people have decided since is taken from the replaced file: its endpoints and peers with their keys, and
    /// its skips, cancels and erasures. To undo one of those too, move that file away first.
    ///
    /// # Errors
    ///
    /// [`Error::File`] if the database is in use or cannot be replaced, or if `backup` is damaged, is no sealpost file
    /// or is from a newer release. The database is then as it was.
    pub fn restore(database: impl AsRef<Path>, backup: impl AsRef<Path>, actor: &Actor) -> Result<Restored> {
        let mut plan = inspect(database.as_ref(), backup.as_ref())?;
        let draft = draft_for(&plan.restored.database.clone(), |draft| {
            drop(copy(&plan.backup, draft)?);
            kill_point!(Restore);
            plan.prepare_copy(draft, backup.as_ref(), actor)
        })?;
        let Plan { replaced, restored, note, replaces_own, .. } = plan;
        replaced.iter().try_for_each(fold_wal)?;
        // Windows cannot replace a file that is open.
        let lock = replaced.filter(|_| cfg!(unix));
        swap(draft, &restored).map_err(|error| unwritable(&restored.database, &error))?;
        drop(lock);
        let kept = restored.replaced.as_ref().filter(|_| replaces_own && restored.role == FileRole::Live);
        if let Some(Err(cause)) = kept.map(|kept| mark_as_copy(kept, &note)) {
            tracing::warn!(cause = cause.one_line(), "the replaced file still counts as live, so do not serve it");
        }
        Ok(restored)
    }

    /// Makes the checks of [`restore`](Self::restore), and says what it would do.
    ///
    /// # Errors
    ///
    /// Those of [`restore`](Self::restore).
    pub fn plan_restore(database: impl AsRef<Path>, backup: impl AsRef<Path>) -> Result<Restored> {
        let Plan { backup, replaced, restored, .. } = inspect(database.as_ref(), backup.as_ref())?;
        let Some(replaced) = replaced.filter(|_| restored.keeps_decisions) else { return Ok(restored) };
        Ok(Restored { handled_again: handled_again(&replaced, &backup)?, ..restored })
    }
}

fn inspect(database: &Path, backup: &Path) -> Result<Plan> {
    let unusable = |problem| Error::file(backup, problem, "give a file made by `sealpost backup`; nothing was changed");
    let source = backup.canonicalize().map_err(|error| unusable(format!("cannot be opened: {error}")))?;
    // Through a link, it is the file that is replaced.
    let database =
        database.canonicalize().or_else(|_| path::absolute(database)).map_err(|error| unwritable(database, &error))?;
    if source == database || source.is_dir() {
        return Err(unusable("is a folder or the database itself, not a backup".to_owned()));
    }
    let replaced = lock(&database)?;
    let source = Connection::open_with_flags(source, OpenFlags::SQLITE_OPEN_READ_ONLY)
        .map_err(|error| unusable(format!("cannot be opened: {error}")))?;
    if let Some(damage) = damage(&source)? {
        return Err(unusable(format!("is damaged: {damage}")));
    }
    let format = migrate::format(&source, backup)?;
    if format == 0 {
        return Err(unusable("has no sealpost tables".to_owned()));
    }
    if check_tables(&source, backup).is_err() {
        return Err(unusable("lacks some of sealpost's tables".to_owned()));
    }
    let kinship = Kinship::of(replaced.as_ref(), &database, &source, format);
    let last_shared = if let Kinship::SameShop { last_shared, .. } = kinship { last_shared } else { None };
    let replaces_own = matches!(kinship, Kinship::SameShop { is_sound: true, .. });
    let (note, role) = inherited_note(kinship, &source, &database).map_err(|error| unwritable(&database, &error))?;
    let (now, decided) = (Time(Clock::system().now()), replaced.as_ref().filter(|_| last_shared.is_some()));
    let restored = Restored {
        replaced: database.exists().then(|| kept_name(&database, now)),
        resend_since: Time(file::backup_time(&source, format)?),
        resend_until: now,
        sources: file::webhook_sources(&source)?,
        peers: match decided {
            Some(replaced) => file::peers(replaced, migrate::format(replaced, &database)?)?,
            None => file::peers(&source, format)?,
        },
        undelivered: file::undelivered(&source)?,
        pending_messages: file::messages(&source)?.1,
        keeps_decisions: decided.is_some(),
        handled_again: Vec::new(),
        role,
        database,
    };
    Ok(Plan { backup: source, replaced, last_shared, replaces_own, note, restored })
}

/// A restore in the live file's place is the live file, and one in a copy's place is a copy.
fn inherited_note(kinship: Kinship, backup: &Connection, database: &Path) -> io::Result<(Note, FileRole)> {
    // The folder stands for the file that is yet to be made: it too is another file on that file system.
    let new_file = Place::of(folder_of(database), database)?;
    let (note, judged_as) = match (kinship, role::note(backup).unwrap_or_default()) {
        (Kinship::SameShop { note, .. }, _) => (note, Place::of(database, database)?),
        // The host's name would not do here, since each container has its own.
        (Kinship::Unreadable, Note { place: Some(place), retired: None, .. }) if place.path == new_file.path => {
            (Note { place: Some(place.clone()), ..Note::default() }, place)
        }
        (_, note) => (note, new_file),
    };
    let role = note.role(&judged_as);
    Ok((Note { copied_until: None, ..note }, role))
}

fn handled_again(replaced: &Connection, restored: &Connection) -> Result<Vec<HandledAgain>> {
    let messages = handled_since(replaced, restored)?.into_iter();
    Ok(messages.map(|(source, id, is_in_backup)| HandledAgain { source, id, is_in_backup }).collect())
}

impl Plan {
    /// Makes the copy fit to be the live file. Opening it migrates a backup of an older format.
    fn prepare_copy(&mut self, draft: &Path, backup: &Path, actor: &Actor) -> Result<()> {
        let Self { replaced, restored, note, .. } = self;
        let store = Store::builder(draft).existing_only().open()?;
        store.write(|tx| {
            role::save(tx, &Note::default())?;
            take_over(tx, restored.resend_since.0, None)?;
            state::add_origin(tx, &store.random().id(tx.now()))
        })?;
        if let Some((replaced, last_shared)) = replaced.as_ref().zip(self.last_shared) {
            kill_point!(Restore);
            decisions::repeat(replaced, &store, last_shared)?;
            (restored.undelivered, restored.pending_messages, restored.handled_again) = store
                .read(|copy| Ok((file::undelivered(copy)?, file::messages(copy)?.1, handled_again(replaced, copy)?)))?;
        }
        if restored.role == FileRole::Live && note.place.is_some() {
            note.place = Some(Place::of(draft, &restored.database).map_err(|error| unwritable(draft, &error))?);
        }
        // A damaged file, or one of format 1, has no pause to keep.
        let pause = replaced.as_ref().and_then(|old| pause::read(old).ok().flatten());
        store.write(|tx| {
            // Whoever stopped all sending does not expect a restore to start it again.
            if let Some(Pause { actor: name, reason, .. }) = pause {
                pause::begin(tx, &reason.into_iter().fold(Actor::new(name), Actor::because))?;
            }
            replaced.iter().try_for_each(|old| grants::take_newer(old, tx))?;
            // For the windows that `adopt` has yet to start.
            state::set_backed_up_at(tx, (restored.role != FileRole::Live).then_some(restored.resend_since.0))?;
            role::save(tx, note)?;
            audit::record(tx, actor, "restore", &format!("backup {}", backup.display()))
        })?;
        // Only the main file is renamed into place, so all commits must be in it.
        store.empty_wal()
    }
}

/// The old file gets a second name, and keeps its first until one rename gives that to the draft.
fn swap(draft: TempPath, restored: &Restored) -> io::Result<()> {
    let database = &restored.database;
    if let Ok(old) = database.metadata() {
        let draft = fs::File::options().write(true).open(&draft)?;
        // Whoever restores is often root, and the service is not.
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            fchown(&draft, Some(old.uid()), Some(old.gid()))?;
        }
        draft.set_permissions(old.permissions())?;
        draft.sync_all()?;
    }
    let kept = kept_name(database, restored.resend_until);
    kill_point!(Restore);
    if database.exists() {
        // FAT has no links.
        fs::hard_link(database, &kept)
            .or_else(|_| {
                fs::copy(database, &kept).and_then(|_| fs::File::options().write(true).open(&kept)?.sync_all())
            })
            // Half a copy would pass for the old file.
            .inspect_err(|_| drop(fs::remove_file(&kept)))?;
    }
    // SQLite would apply these to the new file.
    for suffix in SIDE_FILES.into_iter().filter(|suffix| with_suffix(database, suffix).exists()) {
        kill_point!(Restore);
        fs::rename(with_suffix(database, suffix), with_suffix(&kept, suffix))?;
    }
    sync_folder_of(database)?;
    kill_point!(Restore);
    draft.persist(database)?;
    kill_point!(Restore);
    sync_folder_of(database)
}

/// With the new file's note, the old one is a copy under the name that it is kept by, and live if it is put back.
fn mark_as_copy(kept: &Path, note: &Note) -> Result<()> {
    let old = Connection::open(kept)?;
    if migrate::format(&old, kept)? == schema::CURRENT { role::save(&old, note) } else { Ok(()) }
}

fn kept_name(database: &Path, now: Time) -> PathBuf {
    with_suffix(database, &format!(".replaced-{}", time_in_a_name(now.0)))
}
