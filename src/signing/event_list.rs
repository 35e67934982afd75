//! Where a body lists several events: `body.events`, or `body.items.*.event` if each is wrapped.

use std::fmt;

use serde::Deserializer;
use serde::de::{SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::Rejection;
use crate::{Error, Result, limits, path};

#[derive(Clone, Debug)]
pub(crate) struct EventList {
    written: String,
    to_list: Vec<String>,
    within_item: Vec<String>,
}

impl EventList {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let steps = path::parse("body", text.trim());
        let mut paths = steps.iter().flat_map(|steps| steps.split(|step| step == "*")).map(<[String]>::to_vec);
        let (to_list, within_item) = (paths.next().unwrap_or_default(), paths.next().unwrap_or_default());
        if steps.is_none() || text.contains('|') || paths.next().is_some() {
            return Err(Error::invalid(
                format!("each: {text:?} is not the place of a list"),
                "name one field of the body, such as \"body.events\", or write \"body\" if all of it is the list",
            ));
        }
        Ok(Self { written: text.trim().to_owned(), to_list, within_item })
    }

    pub(crate) fn written(&self) -> &str {
        &self.written
    }

    /// Each event as it is written in `json`. `None` if there is no such list.
    pub(crate) fn events<'a>(&self, json: &'a [u8]) -> Result<Option<Vec<&'a str>>, Rejection> {
        let list = str::from_utf8(json).ok().and_then(|json| path::find(json, &self.to_list));
        let Some(items) = list.and_then(first_items) else { return Ok(None) };
        if items.len() > limits::EVENTS_IN_REQUEST {
            return Err(Rejection::TooManyEvents { limit: limits::EVENTS_IN_REQUEST });
        }
        Ok(items.into_iter().map(|item| path::find(item, &self.within_item)).collect())
    }
}

/// Keeps at most one item over the limit, so that a list of a million zeros costs no memory.
fn first_items(list: &str) -> Option<Vec<&str>> {
    struct FirstItems;

    impl<'a> Visitor<'a> for FirstItems {
        type Value = Vec<&'a str>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list")
        }

        fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let mut items = Vec::new();
            while let Some(item) = list.next_element::<&RawValue>()? {
                items.extend((items.len() <= limits::EVENTS_IN_REQUEST).then(|| item.get()));
            }
            Ok(items)
        }
    }

    let mut reader = serde_json::Deserializer::from_str(list);
    reader.deserialize_seq(FirstItems).ok().filter(|_| reader.end().is_ok())
}
