//! For testing a program that uses sealpost, with no threads, sockets or sleeps.
//!
//! ```
//! use sealpost::testing::Harness;
//! use sealpost::{Endpoint, Event, Inbox, SampleRequest, Source};
//! use serde_json::{Value, json};
//!
//! let mut shop = Harness::new()?;
//! shop.store().add_endpoint(Endpoint::custom("erp"))?;
//! let stripe = Source::stripe("stripe", "whsec_test");
//! shop.use_inbox(Inbox::builder(shop.store()).source(stripe.clone()).on("stripe", "charge.succeeded", |tx, _| {
//!     tx.emit(Event::new("order.paid", json!({ "id": 42 })))?;
//!     Ok(())
//! }))?;
//!
//! for _ in 0..2 {
//!     shop.receive(SampleRequest::new(&stripe, r#"{"id":"evt_1","type":"charge.succeeded"}"#))?;
//! }
//! shop.run_until_idle()?;
//!
//! assert_eq!(shop.assert_emitted_once("order.paid").payload::<Value>()["id"], 42);
//! assert_eq!(shop.transport("erp").attempts().len(), 1);
//! # Ok::<(), sealpost::Error>(())
//! ```

#[cfg(feature = "contracts")]
mod contracts;
mod emitted;
mod harness;
#[cfg(feature = "_proofs")]
#[doc(hidden)]
pub mod internals;
mod recording;

pub use emitted::Emitted;
pub use harness::Harness;
pub use recording::RecordingTransport;
