//! Pruning on a schedule.

use std::time::Duration;

use super::Pruned;
use super::sweep::Sweep;
use crate::{Result, Store, limits};

pub(crate) fn new() -> impl FnMut(&Store) -> Result<Duration> {
    let mut under_way = None;
    move |store| {
        let mut sweep = under_way.take().map_or_else(|| start(store), Ok)?;
        // Go on until a batch is pruned. A step that pruned nothing would report success while the archive is broken.
        let batches = sweep.pruned.batches;
        while sweep.step()? {
            if sweep.pruned.batches > batches {
                under_way = Some(sweep);
                return Ok(Duration::ZERO);
            }
        }
        if !sweep.pruned.is_empty() {
            let Pruned { events, bodies, messages, keys, .. } = sweep.pruned;
            tracing::info!(events, bodies, messages, keys, "pruned");
        }
        Ok(limits::PRUNE_INTERVAL)
    }
}

fn start(store: &Store) -> Result<Sweep> {
    let mut sweep = Sweep::plan(store, &store.retention()?)?;
    if sweep.is_mark_urgent {
        sweep.save_mark()?;
    }
    Ok(sweep)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::Capture;
    use crate::ops::capture::watch;
    use crate::tables::marks;
    use crate::{Actor, ManualClock};

    #[test]
    fn an_idle_file_is_never_written_to_over_days_and_restarts() {
        let folder = tempfile::tempdir().unwrap();
        let (path, day) = (folder.path().join("shop.db"), Duration::from_secs(86_400));
        let boot = |day_number: u32| {
            let clock = ManualClock::new(std::time::UNIX_EPOCH + day * (20_000 + day_number));
            let orders = "CREATE TABLE orders (id INTEGER PRIMARY KEY)";
            (Store::builder(&path).migrations([orders]).clock(&clock).open().unwrap(), clock)
        };
        let (store, _) = boot(0);
        store.add_capture(&Capture::new("orders", ["id"]), &Actor::new("test")).unwrap();
        store.write(|tx| tx.once("import", 1)).unwrap();
        let observer = store.connect().unwrap();
        let version = || observer.pragma_query_value(None, "data_version", |row| row.get::<_, i64>(0)).unwrap();
        let versions = [1, 2, 40].map(|day_number| {
            let (store, clock) = boot(day_number);
            let (mut pruning, mut watch) = (new(), watch::new());
            for _ in 0..20 {
                clock.advance(pruning(&store).unwrap());
                watch(&store).unwrap();
            }
            version()
        });
        // One mark is from the file's creation, and one from the first start after the key was written.
        assert_eq!(marks::all(&observer).unwrap().len(), 2);
        assert_eq!(versions, [versions[0]; 3]);
    }
}
