//! What every layer uses, and what knows nothing of them.

pub(crate) mod bounded;
pub(crate) mod cache;
pub(crate) mod clock;
pub(crate) mod document;
pub(crate) mod duration;
pub(crate) mod envelope;
pub(crate) mod error;
pub(crate) mod handler_error;
pub(crate) mod json;
pub(crate) mod limits;
pub(crate) mod message;
pub(crate) mod path;
pub(crate) mod pattern;
pub(crate) mod probe;
pub(crate) mod random;
pub(crate) mod secret;
pub(crate) mod text;
pub(crate) mod threads;
pub(crate) mod time;
pub(crate) mod trace;
