//! The handler behind the kinds that end in an inbox.

use std::sync::Arc;

use parking_lot::Mutex;
use sealpost::internals::SteppedInbox;
use sealpost::{Inbox, Store};

use super::Arrival;
use crate::support::column;

pub struct Handler {
    worker: SteppedInbox,
    handled: Arc<Mutex<Vec<Arrival>>>,
    store: Store,
}

impl Handler {
    pub fn of(store: &Store, source: &str) -> Self {
        let handled = Arc::<Mutex<Vec<_>>>::default();
        let log = Arc::clone(&handled);
        let inbox = Inbox::builder(store).on(source, "*", move |_, message| {
            let body = String::from_utf8(message.body().to_vec())?;
            log.lock().push(Arrival { id: message.id().to_owned(), body, ..Arrival::default() });
            Ok(())
        });
        Self { worker: SteppedInbox::new(inbox).unwrap().1, handled, store: store.clone() }
    }

    pub fn step(&mut self) -> bool {
        let before = self.handled.lock().len();
        self.worker.step().unwrap() || self.handled.lock().len() > before
    }

    /// Those that were handled, and then the repeats that the inbox has counted and dropped.
    pub fn arrivals(&self) -> Vec<Arrival> {
        let handled = self.handled.lock().clone();
        let repeats = handled.iter().flat_map(|arrival| {
            let counts: Vec<u32> =
                column(&self.store, &format!("SELECT duplicates FROM sealpost_inbox WHERE id = '{}'", arrival.id));
            assert_eq!(handled.iter().filter(|it| it.id == arrival.id).count(), 1, "it was handled twice");
            vec![arrival.clone(); counts.into_iter().sum::<u32>() as usize]
        });
        handled.iter().cloned().chain(repeats).collect()
    }
}
