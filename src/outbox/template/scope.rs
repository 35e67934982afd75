//! An event as a template sees it. The payload is parsed one level at a time, and only where it is read.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use minijinja::value::{Enumerator, Object, ObjectRepr};
use minijinja::{Error, ErrorKind, Value};
use serde_json::value::RawValue;

use super::number::Number;
use crate::tables::events::RoutedEvent;
use crate::{clock, limits, path};

/// The names of the envelope's fields.
pub(crate) const VARIABLES: [&str; 10] =
    ["id", "type", "version", "timestamp", "origin", "aggregate", "sequence", "correlation_id", "correction", "data"];
/// The one variable of a rule about answers.
pub(super) const RESPONSE: &str = "response";
/// The engine looks for a function among the variables first.
pub(super) const FUNCTIONS: [&str; 2] = ["range", "dict"];

/// The engine's own rate.
pub(super) const BYTES_PER_FUEL: usize = 64;

thread_local! {
    /// The field that was last asked for on this thread and is not there. The engine's values cannot carry its name.
    pub(super) static MISSING: RefCell<Option<String>> = const { RefCell::new(None) };
}

pub(super) fn missing(path: String) -> Option<Value> {
    MISSING.set(Some(path));
    None
}

/// What a filter's `attribute`, such as `price` or `tags.0`, names in an item. With none, the item.
pub(super) fn attribute_of(item: &Value, attribute: Option<&str>, default: Option<&Value>) -> Result<Value, Error> {
    let step = |value: Value, step: &str| {
        step.parse().map_or_else(|_| value.get_attr(step), |index| value.get_item_by_index(index)).ok()
    };
    let found = attribute.into_iter().flat_map(path::steps).try_fold(item.clone(), step);
    found.filter(|it| !it.is_undefined()).or_else(|| default.cloned()).ok_or_else(|| ErrorKind::UndefinedError.into())
}

/// The variables of one event. Several filters and templates can share it, and what was parsed for one serves all.
#[derive(Clone)]
pub(crate) struct Scope(pub(super) Value);

impl Scope {
    /// `payload` is the event's, less what is withheld. The error is a reason for quarantine.
    pub(crate) fn new(row: &RoutedEvent, payload: &[u8]) -> Result<Self, String> {
        let as_text = || row.forwarded.as_ref().map(|_| Value::from(String::from_utf8_lossy(payload).as_ref()));
        let data = parse(&row.data_in().read(payload), "data").or_else(as_text);
        let (event, data) = (&row.envelope, data.ok_or("its payload is not JSON in UTF-8")?);
        let aggregate = event.aggregate.as_ref().map(|(kind, id)| {
            let fields = vec![("type", kind.as_str().into()), ("id", id.as_str().into())];
            Value::from_object(Record { prefix: "aggregate.", fields })
        });
        let values = [
            Some(event.id.as_str().into()),
            Some(event.event_type.as_str().into()),
            Some(event.version.into()),
            Some(clock::rfc3339(event.created_at).into()),
            Some(event.origin.as_str().into()),
            aggregate,
            event.sequence.map(Value::from),
            event.correlation_id.as_deref().map(Value::from),
            Some(event.is_correction.into()),
            Some(data),
        ];
        let fields = VARIABLES.into_iter().zip(values).filter_map(|(name, value)| Some((name, value?))).collect();
        Ok(Self(Value::from_object(Record { prefix: "", fields })))
    }
}

pub(super) fn parse(payload: &[u8], path: &str) -> Option<Value> {
    let text = std::str::from_utf8(payload).ok()?.trim();
    if !text.starts_with(['{', '[']) {
        return serde_json::from_str::<&RawValue>(text).ok().map(|raw| scalar(raw.get()));
    }
    Some(Value::from_object(Container::new(text.into(), 0..text.len(), path.to_owned(), 0)?))
}

/// The envelope, or its aggregate.
#[derive(Debug)]
struct Record {
    prefix: &'static str,
    fields: Vec<(&'static str, Value)>,
}

impl Object for Record {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        match self.fields.iter().find(|(name, _)| *name == key) {
            Some((_, value)) => Some(value.clone()),
            None if FUNCTIONS.contains(&key) => None,
            None => missing(format!("{}{key}", self.prefix)),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.fields.iter().map(|(name, _)| Value::from(*name)).collect())
    }
}

/// An object or a list in the payload.
pub(super) struct Container {
    payload: Arc<str>,
    range: Range<usize>,
    path: String,
    depth: usize,
    /// An object's field names, sorted, in step with `items`.
    names: Vec<String>,
    items: Vec<(Range<usize>, OnceLock<Value>)>,
}

impl Container {
    fn new(payload: Arc<str>, range: Range<usize>, path: String, depth: usize) -> Option<Self> {
        let json = &payload[range.clone()];
        let (names, values): (Vec<String>, Vec<&RawValue>) = if json.starts_with('[') {
            (Vec::new(), serde_json::from_str(json).ok()?)
        } else {
            serde_json::from_str::<BTreeMap<String, &RawValue>>(json).ok()?.into_iter().unzip()
        };
        let locate = |value: &RawValue| {
            let start = value.get().as_ptr().addr() - payload.as_ptr().addr();
            (start..start + value.get().len(), OnceLock::new())
        };
        let items = values.into_iter().map(locate).collect();
        Some(Self { payload, range, path, depth, names, items })
    }

    /// As the payload has it.
    pub(super) fn json(&self) -> &str {
        &self.payload[self.range.clone()]
    }

    fn is_list(&self) -> bool {
        self.json().starts_with('[')
    }

    fn item(&self, index: usize) -> Option<Value> {
        let (range, value) = self.items.get(index)?;
        let json = &self.payload[range.clone()];
        let value = value.get_or_init(|| if json.starts_with(['{', '[']) { self.inner(index) } else { scalar(json) });
        Some(value.clone())
    }

    fn inner(&self, index: usize) -> Value {
        if self.depth + 1 >= limits::TEMPLATE_DEPTH {
            return invalid(format!("cannot read deeper than {} levels", limits::TEMPLATE_DEPTH));
        }
        let path = match self.names.get(index) {
            Some(name) => format!("{}.{}", self.path, &name[..name.floor_char_boundary(limits::NAME_BYTES)]),
            None => format!("{}[{index}]", self.path),
        };
        Self::new(Arc::clone(&self.payload), self.items[index].0.clone(), path, self.depth + 1)
            .map_or_else(not_unicode, Value::from_object)
    }
}

impl Object for Container {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.is_list() { ObjectRepr::Seq } else { ObjectRepr::Map }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        if let Some(name) = key.as_str() {
            return self.get_value_by_str(name);
        }
        let item = key.as_usize().filter(|_| self.is_list()).and_then(|index| self.item(index));
        item.or_else(|| missing(format!("{}[{}]", self.path, key.as_i64()?)))
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        match self.names.binary_search_by(|name| name.as_str().cmp(key)) {
            Ok(index) => self.item(index),
            Err(_) => missing(format!("{}.{}", self.path, &key[..key.floor_char_boundary(limits::NAME_BYTES)])),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        if self.is_list() {
            return Enumerator::Seq(self.items.len());
        }
        let object = Arc::clone(self);
        Enumerator::RevIter(Box::new((0..self.names.len()).map(move |index| object.names[index].as_str().into())))
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.items.len())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.json())
    }
}

impl fmt::Debug for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path)
    }
}

fn scalar(json: &str) -> Value {
    match json {
        "null" => Value::from(()),
        "true" | "false" => Value::from(json == "true"),
        _ if json.starts_with('"') => serde_json::from_str::<String>(json).map_or_else(|_| not_unicode(), Value::from),
        _ => match json.parse::<i128>() {
            Ok(integer) if json != "-0" => i64::try_from(integer).map_or_else(|_| integer.into(), Value::from),
            _ => Value::from_object(Number::Written(json.into())),
        },
    }
}

fn not_unicode() -> Value {
    invalid("cannot read text that is not valid Unicode".to_owned())
}

pub(super) fn invalid(detail: String) -> Value {
    Value::from(Error::new(ErrorKind::InvalidOperation, detail))
}
