//! What stands in for `streams.rs` in a build without the `nats` feature.

use super::receive::Receiver;
use crate::threads::Threads;
use crate::{Result, Source, transport};

#[derive(Clone)]
pub(super) struct Streams;

impl Streams {
    pub(super) fn new(sources: &[Source]) -> Result<Self> {
        match sources.iter().find(|source| source.stream.is_some()) {
            Some(source) => Err(transport::without_nats().within(format_args!("source {:?}", source.name))),
            None => Ok(Self),
        }
    }

    pub(super) fn start(self, _: &Receiver, _: &Threads) -> Result<()> {
        Ok(())
    }

    pub(super) fn close(&self) {}
}
