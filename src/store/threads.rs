//! The threads whose failure shows in the health check.

pub(crate) use crate::threads::{Registry, Threads};
