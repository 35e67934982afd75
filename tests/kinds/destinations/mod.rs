//! A real receiver for each kind of endpoint, all on this machine.

mod command;
mod http;
mod inbox;
mod local;
mod mail;
#[cfg(feature = "nats")]
mod nats;
mod peer;

use std::sync::Arc;

use sealpost::{Endpoint, Store, Transport};

pub use self::command::command;
pub use self::http::http;
pub use self::local::local;
pub use self::mail::mail;
#[cfg(feature = "nats")]
pub use self::nats::nats;
pub use self::peer::{hub, till};

/// Of the endpoint under test.
pub const NAME: &str = "partner";
/// The most bytes that a [strict](Destination::set_strict) receiver takes.
pub const STRICT_BYTES: usize = 4000;

/// Starts a receiver for this store's events.
pub type Kind = fn(&Store) -> Box<dyn Destination>;

#[derive(Clone, Debug, Default)]
pub struct Arrival {
    /// The event's id.
    pub id: String,
    pub body: String,
    /// The last part of the URL's path or of the subject, or the mailbox.
    pub address: String,
}

pub trait Destination {
    /// With default settings, and named [`NAME`].
    fn endpoint(&self) -> Endpoint;

    /// All that it has accepted, repeats too, in order.
    fn arrivals(&self) -> Vec<Arrival>;

    /// While it is down, events stay on their way.
    fn set_down(&mut self, is_down: bool);

    fn with_template(&self, text: &str) -> Endpoint {
        self.endpoint().template(text)
    }

    /// One whose address ends in the event's `data.branch`.
    fn with_field_in_address(&self) -> Endpoint {
        panic!("this kind has no address: say so in the table")
    }

    /// While it is strict, it refuses for good an event of over [`STRICT_BYTES`].
    fn set_strict(&mut self, _is_strict: bool) {
        panic!("this kind refuses nothing: say so in the table")
    }

    /// For a kind that a relay cannot serve from the file alone.
    fn transport(&self, _store: &Store) -> Option<Arc<dyn Transport>> {
        None
    }

    /// Does the work that is not the relay's. Returns whether there may be more.
    fn step(&mut self) -> bool {
        false
    }
}
