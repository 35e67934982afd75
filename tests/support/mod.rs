//! Helpers that several test binaries share: `#[path = "../support/mod.rs"] mod support;`.

#![allow(dead_code, unused_imports, reason = "each binary uses only some of them")]

mod authority;
mod file_shop;
mod messages;
mod provider;
mod receiver;
mod shop;
mod wait;

pub use authority::{Authority, Identity};
pub use file_shop::FileShop;
pub use messages::{Answer, Received};
pub use provider::Provider;
pub use receiver::Receiver;
pub(crate) use shop::extends;
pub use shop::{DAY, HOUR, MINUTE, SECOND, Shop, column, commit, number, operator, response, selecting, value};
pub use wait::{PATIENCE, wait_for, wait_until};

/// A throwaway Standard Webhooks secret.
pub const SECRET: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
