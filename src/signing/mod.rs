//! Signs and verifies webhooks. Providers are rows of data over one scheme.

mod document;
mod mac;
mod message;
mod place;
mod providers;
mod reading;
mod rejection;
mod request;
mod scheme;
mod source;
pub(crate) mod standard;
mod stream;
mod token;
mod verifier;

pub use mac::{SignatureEncoding, SignatureHash};
pub use message::Message;
pub use rejection::Rejection;
pub use request::SampleRequest;
pub use source::{Order, Source};
pub use stream::NatsStream;
pub use verifier::Verifier;
