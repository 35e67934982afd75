//! Drafts a schema from the events that the file holds.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use crate::tables::events;
use crate::text::excerpt;
use crate::{Error, Result, Store, limits};

/// What has been seen at one place in the payloads.
#[derive(Default)]
struct Seen {
    values: usize,
    objects: usize,
    types: BTreeSet<&'static str>,
    fields: BTreeMap<String, Seen>,
    /// Its names are data: they are too many for a record, or one is an address or a number.
    is_map: bool,
    items: Option<Box<Seen>>,
}

impl Store {
    /// Drafts a JSON Schema from the newest 1,000 events of a type and version, by default that of its newest event.
    ///
    /// A field that all of them have is required. The draft holds names and types, and no values.
    ///
    /// # Errors
    /// [`Error::NotFound`] if the file has no such event with a JSON payload.
    pub fn infer_schema(&self, event_type: &str, mut version: Option<u32>) -> Result<Value> {
        let mut seen = Seen::default();
        self.read(|connection| {
            events::each_of_type(connection, event_type, |event| {
                if *version.get_or_insert(event.envelope.version) == event.envelope.version
                    && let Some(Ok(data)) = event.data().map(|json| serde_json::from_slice::<Value>(&json))
                {
                    seen.add(&data);
                }
                seen.values < limits::INFERRED_EVENTS
            })
        })?;
        let Some(version) = version.filter(|_| seen.values > 0) else {
            let of_version = version.map(|version| format!(" of version {version}")).unwrap_or_default();
            return Err(Error::not_found(
                format!("the file has no {:?} event{of_version} to learn from", excerpt(event_type.as_bytes())),
                "emit some first; `sealpost contract list` shows the types and versions",
            ));
        };
        let mut schema = seen.schema();
        schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
        schema["title"] = format!("{event_type}, version {version}").into();
        Ok(schema)
    }
}

impl Seen {
    fn add(&mut self, value: &Value) {
        self.values += 1;
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(number) if number.is_f64() => "number",
            Value::Number(_) => "integer",
            Value::String(_) => "string",
            Value::Array(items) => {
                items.iter().for_each(|item| self.items.get_or_insert_default().add(item));
                "array"
            }
            Value::Object(fields) => {
                self.add_object(fields);
                "object"
            }
        };
        self.types.insert(kind);
    }

    fn add_object(&mut self, fields: &Map<String, Value>) {
        self.objects += 1;
        for (name, value) in fields {
            let is_value = name.contains('@') || !name.contains(char::is_alphabetic);
            if self.is_map || is_value || self.fields.len() > limits::INFERRED_FIELDS {
                self.is_map = true;
                return self.fields.clear();
            }
            self.fields.entry(name.clone()).or_default().add(value);
        }
    }

    fn schema(&self) -> Value {
        let is_covered = |kind: &str| kind == "integer" && self.types.contains("number");
        let types: Vec<&str> = self.types.iter().copied().filter(|kind| !is_covered(kind)).collect();
        let mut schema = if let [only] = types[..] { json!({ "type": only }) } else { json!({ "type": types }) };
        if !self.fields.is_empty() {
            let in_all = self.fields.iter().filter(|(_, field)| field.values == self.objects);
            let required: Vec<_> = in_all.map(|(name, _)| name).collect();
            if !required.is_empty() {
                schema["required"] = json!(required);
            }
            schema["properties"] = self.fields.iter().map(|(name, field)| (name.clone(), field.schema())).collect();
        }
        if let Some(items) = &self.items {
            schema["items"] = items.schema();
        }
        schema
    }
}
