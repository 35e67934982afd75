//! Sends a delivery to its endpoint. `interface` is what the relay sees; `open` picks the transport for its kind.

mod answer;
pub(crate) mod attempt;
mod batch;
mod built_in;
#[cfg(unix)]
mod command;
pub(crate) mod descriptors;
mod diagnosis;
pub(crate) mod dial;
mod dns;
mod headers;
mod http;
mod idle;
mod interface;
mod local;
#[cfg(feature = "mail")]
mod mail;
#[cfg(feature = "nats")]
pub(crate) mod nats;
mod nats_stream;
mod open;
#[cfg_attr(not(feature = "link"), allow(dead_code, reason = "only a box that dials a self-signed hub is its client"))]
pub(crate) mod pin;
mod preview;
mod reload;
mod shared_keys;
mod stage;
mod stage_error;
mod template;
pub(crate) mod tls;
mod url;

#[cfg(feature = "link")]
pub(crate) use self::http::hub::{HUB_PATH, HubConnection, NoAnswer};
pub(crate) use answer::Answer;
pub(crate) use batch::BatchRequest;
pub use diagnosis::Diagnosis;
pub(crate) use interface::Deferral;
pub use interface::{Delivery, Outcome, Transport};
pub use nats_stream::NatsStream;
pub(crate) use open::*;
pub(crate) use preview::masked_request;
pub(crate) use reload::connect;
pub(crate) use shared_keys::endpoints_sharing_keys;
pub use stage::Stage;
use stage_error::StageError;
