//! NATS JetStream, through the official client.

mod broker;
mod link;
mod publisher;
mod subject;
mod subscription;

pub(super) use publisher::Publisher;
pub(crate) use subscription::{Feed, Pulled, Subscription};
