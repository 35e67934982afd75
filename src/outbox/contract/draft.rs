//! The drafts of JSON Schema, and how to say in draft 7 what another one says.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::fields::one_or_many;
use crate::{Error, Result};

/// The keywords whose value is a schema or a list of them.
pub(super) const HOLD_SCHEMAS: [&str; 15] = [
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
];
/// The keywords whose value has a schema for each name.
pub(super) const HOLD_NAMED_SCHEMAS: [&str; 4] =
    ["properties", "patternProperties", "dependentSchemas", "dependencies"];

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) enum Draft {
    V4,
    V6,
    V7,
    V2019,
    #[default]
    V2020,
}

impl Draft {
    /// The draft that a schema names, or else this one.
    pub(super) fn inside(self, schema: &Value) -> Self {
        let names =
            [("/draft-04/", Self::V4), ("/draft-06/", Self::V6), ("/draft-07/", Self::V7), ("/2019-09/", Self::V2019)];
        let Some(url) = schema["$schema"].as_str() else { return self };
        names.into_iter().find(|(name, _)| url.contains(name)).map_or(Self::V2020, |(_, draft)| draft)
    }

    /// False for a keyword that this draft ignores and another applies.
    fn has(self, keyword: &str) -> bool {
        match keyword {
            "const" | "contains" | "propertyNames" => self >= Self::V6,
            "if" | "then" | "else" => self >= Self::V7,
            "dependentRequired" | "dependentSchemas" | "minContains" | "maxContains" => self >= Self::V2019,
            "unevaluatedItems" | "unevaluatedProperties" => self >= Self::V2019,
            "prefixItems" => self == Self::V2020,
            _ => true,
        }
    }
}

/// A stored schema in draft 7, as which AsyncAPI reads every schema.
pub(crate) fn as_draft_7(schema: &Value) -> Result<Value> {
    let mut schema = schema.clone();
    rewrite(&mut schema, Draft::default()).map(|()| schema).map_err(|keyword| {
        Error::invalid(
            format!("AsyncAPI reads draft 7, which has no way to say what `{keyword}` says here"),
            "write that part of the schema without it",
        )
    })
}

/// The error is the keyword that cannot be put in other words.
fn rewrite(schema: &mut Value, outer: Draft) -> Result<(), &'static str> {
    let draft = outer.inside(schema);
    let Value::Object(keywords) = schema else { return Ok(()) };
    // OpenAPI's `discriminator`, which Pydantic writes, is an object. It judges nothing, and AsyncAPI refuses it.
    keywords
        .retain(|name, value| draft.has(name) && name != "$schema" && (name != "discriminator" || value.is_string()));
    for (keyword, value) in keywords.iter_mut() {
        let inner = match value {
            Value::Object(named) if HOLD_NAMED_SCHEMAS.contains(&keyword.as_str()) => named.values_mut().collect(),
            _ if !HOLD_SCHEMAS.contains(&keyword.as_str()) => Vec::new(),
            Value::Array(list) => list.iter_mut().collect(),
            one => vec![one],
        };
        inner.into_iter().try_for_each(|schema| rewrite(schema, draft))?;
    }
    for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
        if draft == Draft::V4 && keywords.remove(exclusive) == Some(true.into()) {
            rename(keywords, bound, exclusive);
        }
    }
    if keywords.contains_key("prefixItems") {
        keywords.remove("additionalItems");
        rename(keywords, "items", "additionalItems");
        rename(keywords, "prefixItems", "items");
    }
    for keyword in ["dependentRequired", "dependentSchemas"] {
        if let Some(named) = take(schema, keyword) {
            also(schema, json!({ "dependencies": named }));
        }
    }
    rewrite_unevaluated(schema, "unevaluatedProperties", fields_covered)?;
    rewrite_unevaluated(schema, "unevaluatedItems", items_covered)?;
    let is_counting = schema.get("contains").is_some();
    match (take(schema, "minContains").and_then(|least| least.as_f64()), take(schema, "maxContains")) {
        (_, Some(_)) if is_counting => return Err("maxContains"),
        (Some(2.0..), _) if is_counting => return Err("minContains"),
        (Some(0.0), _) => drop(take(schema, "contains")),
        _ => {}
    }
    Ok(())
}

fn take(schema: &mut Value, keyword: &str) -> Option<Value> {
    schema.as_object_mut()?.remove(keyword)
}

fn rename(keywords: &mut Map<String, Value>, old: &str, new: &str) {
    let value = keywords.remove(old);
    keywords.extend(value.map(|value| (new.to_owned(), value)));
}

fn also(schema: &mut Value, rule: Value) {
    schema["allOf"] = one_or_many(&schema["allOf"]).iter().cloned().chain([rule]).collect();
}

/// What a schema has a rule for, so that `unevaluatedProperties` and `unevaluatedItems` pass it by.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Covered {
    /// A name or a pattern, under this keyword.
    Fields(&'static str, String),
    Item(usize),
    /// The items that fit `contains`.
    Contained,
    Everything,
}

fn fields_covered(schema: &Value) -> Vec<Covered> {
    let under = |keyword| {
        schema[keyword]
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
            .map(move |name| Covered::Fields(keyword, name.clone()))
    };
    let others = schema.get("additionalProperties").map(|_| Covered::Everything);
    under("properties").chain(under("patternProperties")).chain(others).collect()
}

fn items_covered(schema: &Value) -> Vec<Covered> {
    let listed = schema["items"].as_array();
    let others = schema.get(if listed.is_some() { "additionalItems" } else { "items" }).map(|_| Covered::Everything);
    let contained = schema.get("contains").map(|_| Covered::Contained);
    (0..listed.map_or(0, Vec::len)).map(Covered::Item).chain(others).chain(contained).collect()
}

/// What a schema covers in every payload and, with `in_branches`, what it covers only in some.
fn covered(schema: &Value, own: fn(&Value) -> Vec<Covered>, in_branches: bool) -> BTreeSet<Covered> {
    let branches = ["anyOf", "oneOf", "if", "then", "else"].into_iter().flat_map(|name| one_or_many(&schema[name]));
    let branches = branches.chain(schema["dependencies"].as_object().into_iter().flat_map(Map::values));
    let parts = one_or_many(&schema["allOf"]).iter().chain(branches.filter(|_| in_branches));
    parts.flat_map(|part| covered(part, own, in_branches)).chain(own(schema)).collect()
}

/// Draft 7 has rules for the rest only beside a list of all that is not the rest, so that must be known beforehand.
fn rewrite_unevaluated(
    schema: &mut Value,
    keyword: &'static str,
    own: fn(&Value) -> Vec<Covered>,
) -> Result<(), &'static str> {
    let Some(rest) = take(schema, keyword) else { return Ok(()) };
    let always = covered(schema, own, false);
    if always.contains(&Covered::Everything) {
        return Ok(());
    }
    if always.contains(&Covered::Contained) || always != covered(schema, own, true) {
        return Err(keyword);
    }
    let mut rule = match (keyword, always.len()) {
        ("unevaluatedProperties", _) => json!({ "additionalProperties": rest }),
        (_, 0) => json!({ "items": rest }),
        (_, listed) => json!({ "items": vec![json!({}); listed], "additionalItems": rest }),
    };
    for fields in always {
        if let Covered::Fields(under, name) = fields {
            rule[under][name] = json!({});
        }
    }
    also(schema, rule);
    Ok(())
}
