//! The facts of an event that passes a message on. They are found once, when it is forwarded, and stored with it.

use std::borrow::Cow;

use super::text_enum::text_enum;
use crate::envelope::Envelope;
use crate::{document, path};

text_enum! {
    /// Where in some bytes the JSON lies that contracts, filters, templates and URLs call `data`.
    pub(crate) enum DataIn {
        /// It is all of them.
        Body = "body",
        /// They are an envelope around it.
        Envelope = "envelope",
        /// They are a form, whose fields it holds.
        Form = "form",
    }
}

impl DataIn {
    pub(crate) fn read(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Self::Body => document::json_of(None, bytes),
            Self::Form => document::json_of_form(bytes).into(),
            Self::Envelope => {
                let data = str::from_utf8(bytes).ok().and_then(|json| path::find(json, &["data"]));
                data.unwrap_or_default().as_bytes().into()
            }
        }
    }
}

#[derive(Clone)]
pub(crate) struct Forwarded {
    /// The source of the message, whose id is the event's correlation id.
    pub(crate) source: String,
    pub(crate) content_type: String,
    /// A JSON list of pairs.
    pub(crate) headers: String,
    pub(crate) data_in: DataIn,
}

impl Forwarded {
    /// Notes where the data lies in `body`, and returns that data's version: an envelope's own, or else `version`.
    pub(crate) fn locate_data(&mut self, body: &[u8], version: u32) -> u32 {
        let inside = Envelope::version_inside(body);
        self.data_in = match inside {
            Some(_) => DataIn::Envelope,
            None if document::is_form(Some(&self.content_type), body) => DataIn::Form,
            None => DataIn::Body,
        };
        // No event has version 0, and a message must not be stuck for saying so.
        inside.unwrap_or(version).max(1)
    }
}
