//! A bounded memory of what is costly to work out again, such as a compiled template.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::limits;

/// Whenever it has filled up, it forgets the entries that have not been used for a while.
pub(crate) struct Cache<K, T> {
    entries: Mutex<BTreeMap<K, Entry<T>>>,
    keeps: Duration,
}

/// With when it was last used.
type Entry<T> = (Arc<OnceLock<T>>, Instant);

impl<K: Ord, T: Clone> Cache<K, T> {
    /// For what settings give. However many are in use, they all stay, since each is asked for in turn.
    pub(crate) const fn new() -> Self {
        Self { entries: Mutex::new(BTreeMap::new()), keeps: limits::CACHE_IN_USE }
    }

    /// For what events give, of which there is no end. It forgets everything.
    #[cfg(any(test, feature = "contracts"))]
    pub(crate) const fn of_fixed_size() -> Self {
        Self { entries: Mutex::new(BTreeMap::new()), keeps: Duration::ZERO }
    }

    pub(crate) fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<T>
    where
        K: std::borrow::Borrow<Q>,
    {
        let mut entries = self.entries.lock();
        let (value, used_at) = entries.get_mut(key)?;
        *used_at = Instant::now();
        value.get().cloned()
    }

    /// Threads that miss on one key together share the first one's work. Other keys do not wait for it.
    pub(crate) fn get_or_add(&self, key: K, work: impl FnOnce() -> T) -> T {
        let (mut entries, now) = (self.entries.lock(), Instant::now());
        if entries.len().is_multiple_of(limits::CACHE_ENTRIES) && !entries.contains_key(&key) {
            entries.retain(|_, (_, used_at)| now - *used_at < self.keeps);
        }
        let (value, used_at) = entries.entry(key).or_insert_with(|| (Arc::default(), now));
        *used_at = now;
        let value = Arc::clone(value);
        drop(entries);
        value.get_or_init(work).clone()
    }
}

#[test]
fn only_a_fixed_size_forgets_what_is_in_use() {
    let kept = |cache: Cache<usize, ()>| {
        (0..=limits::CACHE_ENTRIES).for_each(|key| cache.get_or_add(key, || ()));
        cache.entries.lock().len()
    };
    let in_use = Cache { keeps: Duration::MAX, ..Cache::new() };
    assert_eq!((kept(in_use), kept(Cache::of_fixed_size())), (limits::CACHE_ENTRIES + 1, 1));
}
