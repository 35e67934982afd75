//! Tests against programs in other languages. Start them with `tests/interop/run`, which installs what they need.

#[path = "../examples/bad_network.rs"]
mod bad_network;
#[path = "../support/binary.rs"]
mod binary;
#[path = "../support/mod.rs"]
mod support;

mod acme;
mod asyncapi;
mod attachments;
mod beside_serve;
mod browser;
mod certificates;
mod clients;
mod dashboard;
mod deployment;
mod drivers;
mod erase;
mod fleet;
mod frameworks;
mod full_disk;
mod languages;
mod litestream;
mod mail;
mod mail_server;
mod manual;
#[cfg(feature = "nats")]
mod nats;
mod no_glue;
mod prometheus;
mod real_apis;
mod sdks;
mod sql_consumer;
mod tools;
mod traces;
