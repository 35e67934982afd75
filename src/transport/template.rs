//! Text with fields of an event in it, such as `/orders/{aggregate.id}/refund`.

use std::borrow::Cow;

use super::Delivery;
use crate::text::excerpt;
use crate::{Error, Result, path};

const FIELDS: &str = "use {id}, {type}, {version}, {aggregate.type}, {aggregate.id}, {sequence}, {correlation_id}, \
                      or a field of the payload such as {data.customer.id}";

pub(super) enum TemplatePart {
    Text(String),
    Field(Field),
}

pub(super) struct Field {
    pub(super) name: String,
    read: FieldReader,
}

type FieldReader = for<'a> fn(&'a Delivery, &str) -> Option<Cow<'a, str>>;

pub(super) fn parse(setting: &str, mut template: &str) -> Result<Vec<TemplatePart>> {
    let unmatched = || Error::invalid(format!("{setting} has an unmatched brace"), FIELDS);
    let mut parts = Vec::new();
    while !template.is_empty() {
        if let Some(rest) = template.strip_prefix('{') {
            let (name, rest) = rest.split_once('}').ok_or_else(unmatched)?;
            parts.push(TemplatePart::Field(Field::new(name.trim()).ok_or_else(|| {
                Error::invalid(format!("{setting} has the unknown field {{{}}}", excerpt(name.as_bytes())), FIELDS)
            })?));
            template = rest;
        } else {
            let (text, rest) = template.split_at(template.find('{').unwrap_or(template.len()));
            if text.contains('}') {
                return Err(unmatched());
            }
            parts.push(TemplatePart::Text(text.to_owned()));
            template = rest;
        }
    }
    Ok(parts)
}

impl Field {
    fn new(name: &str) -> Option<Self> {
        let read: FieldReader = match name {
            "id" => |delivery, _| Some(delivery.id.as_str().into()),
            "type" => |delivery, _| Some(delivery.event_type.as_str().into()),
            "version" => |delivery, _| Some(delivery.version.to_string().into()),
            "aggregate.type" => |delivery, _| Some(delivery.aggregate.as_ref()?.0.as_str().into()),
            "aggregate.id" => |delivery, _| Some(delivery.aggregate.as_ref()?.1.as_str().into()),
            "sequence" => |delivery, _| Some(delivery.sequence?.to_string().into()),
            "correlation_id" => |delivery, _| Some(delivery.correlation_id.as_deref()?.into()),
            _ if !name.contains('{') && path::parse("data", name).is_some_and(|steps| !steps.is_empty()) => {
                from_payload
            }
            _ => return None,
        };
        Some(Self { name: name.to_owned(), read })
    }

    /// The error is a reason for quarantine.
    pub(super) fn value<'a>(&self, delivery: &'a Delivery) -> Result<Cow<'a, str>, String> {
        let value = (self.read)(delivery, &self.name).filter(|value| !value.is_empty());
        value.ok_or_else(|| format!("the event has no text or number for {{{}}}", self.name))
    }
}

fn from_payload<'a>(delivery: &'a Delivery, name: &str) -> Option<Cow<'a, str>> {
    let data = delivery.data_in.read(delivery.payload.as_deref().unwrap_or(&delivery.body));
    let value = path::find(str::from_utf8(&data).ok()?, &path::parse("data", name)?)?;
    if ["true", "false"].contains(&value) { Some(value.to_owned().into()) } else { path::text(value).map(Cow::Owned) }
}
