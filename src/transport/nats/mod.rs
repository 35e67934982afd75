//! NATS JetStream, through the official client.

mod broker;
mod client_thread;
mod publisher;
mod subject;
mod subscription;

pub(super) use publisher::Publisher;
pub(super) use subject::SubjectTemplate;
pub(crate) use subscription::{Pulled, StreamPosition, Subscription};
