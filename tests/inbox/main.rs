//! Receiving: signatures, dedup, handlers and order.

mod providers;
mod settings;
