//! Which handler takes which message.

use std::collections::BTreeSet;

use crate::{Error, HandlerError, Message, Result, Tx, pattern};

pub(super) type Run = Box<dyn Fn(&Tx<'_>, &Message) -> Result<(), HandlerError> + Send>;

pub(super) struct Handler {
    /// A name, or a pattern of names.
    pub(super) source: String,
    pub(super) pattern: String,
    /// Any, if none.
    pub(super) version: Option<u32>,
    pub(super) run: Run,
}

impl Handler {
    fn takes(&self, source: &str, event_type: &str, version: Option<u32>) -> bool {
        pattern::matches(&self.source, source)
            && pattern::matches(&self.pattern, event_type)
            && (self.version.is_none() || self.version == version)
    }
}

/// In the order of declaration. The first that fits takes a message.
#[derive(Default)]
pub(super) struct Handlers(pub(super) Vec<Handler>);

impl Handlers {
    pub(super) fn find(&self, message: &Message) -> Option<&Run> {
        let fits = |handler: &&Handler| handler.takes(&message.source, &message.event_type, Some(message.version));
        self.0.iter().find(fits).map(|handler| &handler.run)
    }

    pub(super) fn take_from(&self, source: &str) -> bool {
        self.0.iter().any(|handler| pattern::matches(&handler.source, source))
    }

    pub(super) fn has_source_pattern(&self) -> bool {
        self.0.iter().any(|handler| handler.source.contains('*'))
    }

    /// The sources that are named outright.
    pub(super) fn sources(&self) -> BTreeSet<String> {
        self.0.iter().map(|handler| handler.source.clone()).filter(|source| !source.contains('*')).collect()
    }

    /// Refuses a handler that could never run.
    pub(super) fn check(&self) -> Result<()> {
        for (count, Handler { source, pattern, version, .. }) in self.0.iter().enumerate() {
            let owner = format_args!("source {source:?}");
            pattern::check(std::slice::from_ref(pattern)).map_err(|error| error.within(owner))?;
            if let Some(earlier) = self.0[..count].iter().find(|earlier| earlier.takes(source, pattern, *version)) {
                return Err(Error::invalid(
                    format!(
                        "{owner}: {pattern:?} is never reached, as the handler of {:?} comes first",
                        earlier.pattern
                    ),
                    "a message has one handler: declare the narrower one first, or join the two",
                ));
            }
        }
        Ok(())
    }
}
