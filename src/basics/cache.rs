//! A bounded memory of what is costly to work out again, such as a compiled template.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::limits;

/// When it is full it forgets everything, which costs one more miss for each entry that is still in use.
pub(crate) struct Cache<K, T>(Mutex<BTreeMap<K, Arc<OnceLock<T>>>>);

impl<K: Ord, T: Clone> Cache<K, T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub(crate) fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<T>
    where
        K: std::borrow::Borrow<Q>,
    {
        self.0.lock().get(key)?.get().cloned()
    }

    /// Threads that miss on one key together share the first one's work. Other keys do not wait for it.
    pub(crate) fn get_or_add(&self, key: K, work: impl FnOnce() -> T) -> T {
        let mut entries = self.0.lock();
        if entries.len() >= limits::CACHE_ENTRIES && !entries.contains_key(&key) {
            entries.clear();
        }
        let entry = Arc::clone(entries.entry(key).or_default());
        drop(entries);
        entry.get_or_init(work).clone()
    }
}
