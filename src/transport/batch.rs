//! Joins the bodies of several deliveries into one request.

use serde::de::IgnoredAny;
use sha2::{Digest, Sha256};

use super::Delivery;
use crate::outbox::endpoint::Batch;

const JSON: &str = "application/json";

pub(crate) struct BatchRequest<'a> {
    settings: &'a Batch,
    body: Vec<u8>,
    ids: Sha256,
    /// With no body.
    first: Option<Delivery>,
}

impl<'a> BatchRequest<'a> {
    pub(crate) fn new(settings: &'a Batch) -> Self {
        let start = match &settings.field {
            _ if settings.lines => String::new(),
            Some(name) => format!("{{{}:[", serde_json::json!(name)),
            None => "[".to_owned(),
        };
        Self { settings, body: start.into_bytes(), ids: Sha256::new(), first: None }
    }

    pub(crate) fn of_one(settings: &'a Batch, delivery: Delivery) -> Result<Delivery, String> {
        let mut batch = Self::new(settings);
        batch.add(delivery).map(|_| batch.finish())
    }

    /// Returns false if there is no room for it. The error is a reason for quarantine.
    pub(crate) fn add(&mut self, mut delivery: Delivery) -> Result<bool, String> {
        let body = std::mem::take(&mut delivery.body);
        let (text, is_break) = (body.trim_ascii_end(), |byte: &u8| matches!(byte, b'\n' | b'\r'));
        let is_json = || std::str::from_utf8(text).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
        // Otherwise a customer's text could pass for another event, or break the list for all.
        match self.settings.lines {
            false if !is_json() => return Err("its body is not JSON, so it cannot be in a batch's list".to_owned()),
            true if text.is_empty() || text.iter().any(is_break) && !is_json() => {
                return Err("its body is not one line, so it cannot be in a batch of lines".to_owned());
            }
            _ => {}
        }
        if self.first.is_some() && self.body.len() + text.len() + 1 + self.ending().len() > self.settings.max_bytes {
            return Ok(false);
        }
        if self.settings.lines {
            // JSON has line breaks only between its values.
            self.body.extend(text.iter().map(|byte| if is_break(byte) { b' ' } else { *byte }).chain([b'\n']));
        } else {
            self.body.extend(self.first.is_some().then_some(b','));
            self.body.extend_from_slice(text);
        }
        self.ids.update(format!("{}\n", delivery.id));
        self.first.get_or_insert(delivery);
        Ok(true)
    }

    fn ending(&self) -> &'static str {
        match self.settings.field {
            _ if self.settings.lines => "",
            Some(_) => "]}",
            None => "]",
        }
    }

    /// Its id comes from its events and its bytes, so one key never has two bodies.
    pub(crate) fn finish(mut self) -> Delivery {
        self.body.extend(self.ending().bytes());
        let digest = self.ids.chain_update(&self.body).finalize();
        let id = uuid::Builder::from_custom_bytes(std::array::from_fn(|at| digest[at])).into_uuid();
        let (own_type, former_name) = self.first.map(|it| (it.content_type, it.former_name)).unwrap_or_default();
        let content_type = match self.settings.lines {
            true if own_type == JSON => "application/x-ndjson".to_owned(),
            true => own_type,
            false => JSON.to_owned(),
        };
        Delivery { content_type, former_name, ..Delivery::new(id.to_string(), "sealpost.batch", self.body) }
    }
}
