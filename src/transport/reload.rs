//! Opens a built-in transport at first use, and again when a failure is followed by a change to its secrets or certificates.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;

use super::built_in::BuiltInTransport;
use super::open::{no_command, no_url, open};
use super::{Answer, Deferral, Delivery, Outcome, Stage, Transport, descriptors, idle};
use crate::outbox::endpoint::{Command, Endpoint, Kind};
use crate::{Result, Store};

/// The built-in transport for the endpoint's kind. It reads and opens nothing until the first send.
pub(crate) fn connect(endpoint: &Endpoint, store: Option<&Store>) -> Result<Arc<dyn Transport>> {
    match endpoint.settings.kind {
        Kind::Custom(_) => Err(no_url().within(endpoint.label())),
        Kind::Command { command: Command::Withheld, .. } => Err(no_command().within(endpoint.label())),
        _ => Ok(Arc::new(Reloading {
            endpoint: endpoint.clone(),
            store: store.cloned(),
            current: None.into(),
            has_failed: false.into(),
        })),
    }
}

struct Reloading {
    endpoint: Endpoint,
    store: Option<Store>,
    current: RwLock<Option<Opened>>,
    has_failed: AtomicBool,
}

struct Opened {
    transport: Arc<dyn BuiltInTransport>,
    fingerprint: u64,
}

impl Reloading {
    fn transport(&self) -> Result<Arc<dyn BuiltInTransport>> {
        if !self.has_failed.load(Ordering::Relaxed)
            && let Some(opened) = &*self.current.read()
        {
            return Ok(Arc::clone(&opened.transport));
        }
        let mut current = self.current.write();
        self.has_failed.store(false, Ordering::Relaxed);
        let fingerprint = self.endpoint.fingerprint();
        if let Some(unchanged) = current.as_ref().filter(|opened| opened.fingerprint == fingerprint) {
            return Ok(Arc::clone(&unchanged.transport));
        }
        let transport = open(&self.endpoint, self.store.as_ref())?;
        *current = Some(Opened { transport: Arc::clone(&transport), fingerprint });
        Ok(transport)
    }
}

impl Transport for Reloading {
    fn send(&self, delivery: &Delivery) -> Outcome {
        let outcome = (self.transport().map_err(|error| Stage::Settings.failed(error.one_line())))
            .and_then(|transport| transport.try_send(delivery))
            .unwrap_or_else(Outcome::from);
        let outcome = match outcome {
            Outcome::Unreachable(cause) if descriptors::are_used_up() => Outcome::Deferred(Deferral::Shortage(cause)),
            outcome => outcome,
        };
        match &outcome {
            Outcome::Delivered | Outcome::Printed { .. } | Outcome::Local(_) => {}
            Outcome::Deferred(Deferral::Busy | Deferral::Resend) => {}
            Outcome::Deferred(Deferral::Shortage(_)) => idle::close_all(),
            Outcome::Response(response) if Answer::of(&self.endpoint.settings, response, true) == Answer::Yes => {}
            Outcome::CutShort(response) if Answer::of(&self.endpoint.settings, response, false) == Answer::Yes => {}
            _ => self.has_failed.store(true, Ordering::Relaxed),
        }
        outcome
    }

    fn interrupt(&self) {
        let opened = self.current.write().take();
        if let Some(opened) = opened {
            opened.transport.close();
        }
    }
}
