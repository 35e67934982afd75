//! An embedded SQLite store with a transactional outbox and inbox for signed webhooks.
//!
//! Your rows and the event that announces them commit together. Background threads deliver the event through any
//! outage, in order for each aggregate: as a webhook, a mail or a command's input, or to a linked file on another
//! machine. A webhook that comes in is verified, stored, and takes effect once. The API is synchronous, and needs no
//! service beside your program.
//!
//! # A program that sends
//!
//! ```no_run
//! use sealpost::{Chores, Endpoint, Event, Relay, Store};
//! use serde_json::json;
//! use std::time::Duration;
//!
//! fn main() -> sealpost::Result<()> {
//!     let store = Store::builder("shop.db")
//!         .migrations(["CREATE TABLE orders (id INTEGER PRIMARY KEY, total INTEGER NOT NULL)"])
//!         .open()?;
//!     let url = std::env::args().nth(1).unwrap_or("http://127.0.0.1:9000/hooks".into());
//!     store.add_endpoint(Endpoint::new("erp", url, "env:ERP_SECRET").types(["order.*"]))?;
//!     let relay = Relay::start(&store)?;
//!     // Deletes old, delivered events and raises alerts. Without it, shop.db grows for ever.
//!     let chores = Chores::start(&store)?;
//!
//!     // The order and its event commit together, or not at all.
//!     store.write(|tx| {
//!         tx.execute("INSERT INTO orders (total) VALUES (?1)", [4200])?;
//!         let id = tx.last_insert_rowid();
//!         tx.emit(Event::new("order.created", json!({ "id": id, "total": 4200 })).aggregate("order", id))
//!     })?;
//!
//!     chores.shutdown(Duration::from_secs(10))?;
//!     // If the receiver is down, the event waits in shop.db for the next run.
//!     relay.drain(Duration::from_secs(10))
//! }
//! ```
//!
//! # A program that receives
//!
//! This one uses the `server` feature. With a server of your own, pass each request to [`Inbox::receive`].
//!
//! ```no_run
//! use sealpost::{Chores, Inbox, Source, Store};
//!
//! # #[cfg(feature = "server")]
//! fn main() -> sealpost::Result<()> {
//!     let store = Store::builder("erp.db").migrations(["CREATE TABLE reservations (order_id INTEGER)"]).open()?;
//!     let inbox = Inbox::builder(&store)
//!         .source(Source::standard("shop", "env:ERP_SECRET"))
//!         .on("shop", "order.created", |tx, message| {
//!             // This row and the message's "done" commit together, so a repeated webhook reserves nothing.
//!             let order: serde_json::Value = message.data()?;
//!             tx.execute("INSERT INTO reservations VALUES (?1)", [order["id"].as_i64()])?;
//!             Ok(())
//!         })
//!         .start()?;
//!     let _chores = Chores::start(&store)?;
//!
//!     // Give the sender the URL http://127.0.0.1:9000/hooks/shop.
//!     let _server = sealpost::Server::bind("127.0.0.1:9000")?.start_hooks(inbox.receiver())?;
//!     loop {
//!         std::thread::park();
//!     }
//! }
//! # #[cfg(not(feature = "server"))]
//! # fn main() {}
//! ```
//!
//! # Concepts
//!
//! | | |
//! |---|---|
//! | [`Store`] | One SQLite file, with your tables and sealpost's. A write gets a [`Tx`]. |
//! | [`Event`] | Something that happened, emitted in a write. Those of one *aggregate*, such as order 42, stay in order. One with a delay is a timer. |
//! | [`Contract`] | The owner, schemas and personal fields of one type of event. |
//! | [`Endpoint`] | A receiver of events: a URL, a [`Mail`], a command, this file's inbox, a peer, or a [`Transport`] of your own. It can filter events, and reshape them with a template. |
//! | [`Relay`] | The threads that deliver. What an endpoint will not take is *quarantined*: kept until a person acts. |
//! | [`Source`] | A sender of webhooks, and how to verify them. Each one received is a [`Message`]. |
//! | [`Inbox`] | Stores messages, drops repeats, and runs your handlers. |
//! | [`Chores`] | The thread that prunes old rows and raises alerts. Without it the file only grows. |
//!
//! Delivery is at least once, so a receiver must drop repeats by the event's id, as the inbox does. [`testing`] runs
//! all of this without threads or sleeps.
//!
//! # The store's methods, by job
//!
//! Their arguments and reports are in [`ops`]. A `plan_` method says what its namesake would do, and changes nothing.
//!
//! - **Open the file:** [`open`](Store::open), [`builder`](Store::builder), [`path`](Store::path)
//! - **Write and read:** [`write`](Store::write), [`try_write`](Store::try_write), [`read`](Store::read)
//! - **Set rules for payloads:** [`set_payload_limit`](Store::set_payload_limit),
//!   [`set_denied_fields`](Store::set_denied_fields), [`check_event`](Store::check_event)
//! - **Keep contracts:** [`add_contract`](Store::add_contract), [`check_contract`](Store::check_contract),
//!   [`remove_contract`](Store::remove_contract), [`catalogue`](Store::catalogue),
//!   [`infer_schema`](Store::infer_schema), [`asyncapi`](Store::asyncapi)
//! - **Manage endpoints:** [`add_endpoint`](Store::add_endpoint), [`endpoint`](Store::endpoint),
//!   [`endpoints`](Store::endpoints), [`pause_endpoint`](Store::pause_endpoint),
//!   [`resume_endpoint`](Store::resume_endpoint), [`rename_endpoint`](Store::rename_endpoint),
//!   [`remove_endpoint`](Store::remove_endpoint), [`preview`](Store::preview)
//! - **Stop all sending:** [`pause_all`](Store::pause_all), [`resume_all`](Store::resume_all)
//! - **Manage peers:** [`peers`](Store::peers), [`peer`](Store::peer), [`forward_peer`](Store::forward_peer),
//!   [`remove_peer`](Store::remove_peer); with the `link` feature, `invite_peer`, `join_hub`, `rekey_peer`, `test_peer`
//! - **Monitor:** [`status`](Store::status), [`check_health`](Store::check_health), [`metrics`](Store::metrics),
//!   [`history`](Store::history), [`alerts`](Store::alerts), [`set_alert_rules`](Store::set_alert_rules),
//!   [`audit_log`](Store::audit_log), [`audit_settings`](Store::audit_settings)
//! - **Find out what happened:** [`explain`](Store::explain), [`explain_aggregate`](Store::explain_aggregate),
//!   [`explain_message`](Store::explain_message), [`events`](Store::events), [`messages`](Store::messages)
//! - **Retry, skip or amend:** [`quarantined`](Store::quarantined), [`quarantine_groups`](Store::quarantine_groups),
//!   [`repair`](Store::repair), [`plan_repair`](Store::plan_repair), [`repair_inbox`](Store::repair_inbox),
//!   [`plan_inbox_repair`](Store::plan_inbox_repair)
//! - **Send again:** [`replay`](Store::replay), [`plan_replay`](Store::plan_replay),
//!   [`start_replay`](Store::start_replay), [`continue_replay`](Store::continue_replay),
//!   [`cancel_replay`](Store::cancel_replay), [`replay_progress`](Store::replay_progress), [`replays`](Store::replays)
//! - **Find what is missing:** [`reconcile`](Store::reconcile), [`run_check`](Store::run_check),
//!   [`check_reports`](Store::check_reports), [`forget_check`](Store::forget_check)
//! - **Turn a table's changes into events:** [`add_capture`](Store::add_capture), [`capture`](Store::capture),
//!   [`captures`](Store::captures), [`suspend_capture`](Store::suspend_capture),
//!   [`resume_capture`](Store::resume_capture), [`remove_capture`](Store::remove_capture),
//!   [`backfill`](Store::backfill), [`plan_backfill`](Store::plan_backfill)
//! - **Delete old or personal data:** [`retention`](Store::retention), [`set_retention`](Store::set_retention),
//!   [`prune`](Store::prune), [`plan_prune`](Store::plan_prune), [`erase`](Store::erase),
//!   [`plan_erase`](Store::plan_erase)
//! - **Look after the file:** [`backup`](Store::backup), [`restore`](Store::restore),
//!   [`plan_restore`](Store::plan_restore), [`doctor`](Store::doctor), [`uninstall`](Store::uninstall),
//!   [`plan_uninstall`](Store::plan_uninstall), [`new_origin`](Store::new_origin)
//! - **Copy or move it:** [`role`](Store::role), [`check_live`](Store::check_live), [`adopt`](Store::adopt),
//!   [`move_file`](Store::move_file), [`adopt_retired`](Store::adopt_retired)
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `server` | `Server`, an HTTP server for the inbox or the dashboard |
//! | `https` | `Tls` for that server: from files, by ACME, or self-signed |
//! | `dashboard` | `Dashboard`, pages that show and repair a store |
//! | `link` | `Link`, which exchanges events between a hub and boxes that cannot be called |
//! | `contracts` | judging events against the JSON Schemas of their [`Contract`] |
//! | `mail` | sending to endpoints over SMTP |
//! | `traces` | `Traces`, which exports spans to an OpenTelemetry collector |
//! | `nats` | endpoints and sources on NATS JetStream; it brings in tokio |
//! | `cli` (default) | the `sealpost` binary, with all of the above but `nats` |
//!
//! With `default-features = false` you get everything else.

mod basics;
#[cfg(feature = "dashboard")]
mod dashboard;
mod dispatch;
mod inbox;
#[cfg(feature = "link")]
mod link;
pub mod ops;
mod outbox;
mod relay;
#[cfg(feature = "server")]
mod server;
mod signing;
mod store;
mod tables;
pub mod testing;
mod transport;

// The basics are used everywhere, so they have short paths.
use basics::{
    bounded, cache, clock, document, duration, envelope, error, handler_error, json, limits, message, path, pattern,
    probe,
};
use basics::{random, secret, text, threads, time, trace};
pub use {http, rusqlite};

pub use clock::ManualClock;
#[cfg(feature = "dashboard")]
pub use dashboard::{Dashboard, DashboardBuilder, Role};
pub use duration::parse_duration;
pub use error::{Error, Result};
pub use handler_error::{HandlerError, Permanent};
pub use inbox::{Inbox, InboxBuilder, Receiver, SampleRequest, Source, Verifier};
#[cfg(feature = "link")]
pub use link::{Hub, Invitation, Invite, Link};
pub use message::Message;
pub use ops::chores::{Chores, ChoresBuilder};
pub use ops::schedule::Schedule;
#[cfg(feature = "traces")]
pub use ops::traces::Traces;
pub use outbox::contract::{Contract, OnBreach};
pub use outbox::credentials::OAuth2;
pub use outbox::endpoint::{Batch, BodyFormat, Endpoint, Mail, OnQuarantine};
pub use outbox::{Event, EventType, cancel, emit};
pub use relay::{Relay, RelayBuilder};
pub use secret::Secret;
#[cfg(feature = "https")]
pub use server::tls::Tls;
#[cfg(feature = "server")]
pub use server::{Server, ServerBuilder};
pub use signing::{Rejection, SignatureEncoding, SignatureHash};
pub use store::{Actor, Store, StoreBuilder, Tx};
pub use tables::sources::Order;
pub use transport::{Delivery, Diagnosis, NatsStream, Outcome, Stage, Transport};

#[cfg(feature = "_proofs")]
#[doc(hidden)]
pub use testing::internals;
