//! What a relay reads ahead of its senders: one bound for all endpoints, and one copy of an event that several are to get.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use rusqlite::Connection;

use crate::dispatch::event::{Loader, OutgoingEvent};
use crate::{Result, limits};

#[derive(Default)]
pub(super) struct ReadAhead {
    /// The endpoints that the relay is working on.
    endpoints: usize,
    /// Those of them with a recent success, as counted in the last step, and so far in this one.
    succeeding: usize,
    counted: usize,
    /// By position.
    events: HashMap<i64, OutgoingEvent>,
}

/// The most that one endpoint may have queued.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    pub(crate) jobs: usize,
    pub(crate) bytes: usize,
}

impl ReadAhead {
    /// Also forgets the events that no endpoint has queued any more.
    pub(super) fn share_among(&mut self, endpoints: usize) {
        (self.endpoints, self.succeeding) = (endpoints, std::mem::take(&mut self.counted));
        self.events.retain(|_, event| event.row.payload.as_ref().is_some_and(|payload| Arc::strong_count(payload) > 1));
    }

    pub(super) fn count_succeeding(&mut self) {
        self.counted += 1;
    }

    /// Endpoints that hang or fail use little of their shares, so they do not shrink those of the ones that succeed.
    pub(super) fn share(&self, was_counted: bool) -> Share {
        let endpoints = if was_counted && self.succeeding > 0 { self.succeeding } else { self.endpoints.max(1) };
        Share { jobs: limits::PREFETCH_SHARED / endpoints, bytes: limits::BODY_BYTES / endpoints }
    }

    pub(super) fn load(
        &mut self,
        connection: &Connection,
        loader: &mut Loader,
        position: i64,
    ) -> Result<OutgoingEvent> {
        if self.endpoints < 2 {
            return loader.event(connection, position);
        }
        Ok(match self.events.entry(position) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(unknown) => unknown.insert(loader.event(connection, position)?).clone(),
        })
    }
}
