//! HTTPS. `files`, `self_signed` and `acme` each provide a `certificate`, which `refresh` keeps current and reports.
//! `stream` puts TLS over a connection.

mod acme;
mod certificate;
mod files;
mod order;
mod refresh;
pub(crate) mod self_signed;
mod settings;
mod stream;

pub(super) use refresh::Refresher;
pub use settings::Tls;
pub(super) use stream::{Acceptor, with_https_uri};
