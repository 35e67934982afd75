//! Helpers that several test binaries share: `#[path = "../support/mod.rs"] mod support;`.

#![allow(dead_code, unused_imports, reason = "each binary uses only some of them")]

mod authority;
mod messages;
mod receiver;
mod wait;

pub use authority::{Authority, Identity};
pub use messages::{Answer, Received};
pub use receiver::Receiver;
pub use wait::{wait_for, wait_until};

/// A throwaway Standard Webhooks secret.
pub const SECRET: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
