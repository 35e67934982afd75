//! Judges a payload against one schema, and words the result without quoting the payload.

use std::collections::BTreeSet;

use jsonschema::error::ValidationErrorKind;
use jsonschema::paths::LocationSegment;
use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::{Map, Value};

use super::fields::{self, ROOT, child, one_or_many};
use super::pattern::{Pattern, linear_cost, width, within_bound};
use crate::json::{self, Token};
use crate::text::excerpt;
use crate::{Error, Result, limits};

pub(super) struct Compiled {
    validator: Validator,
    /// The schema's own paths. Any other name comes from the payload, where it may be a value, as in a map by email.
    paths: BTreeSet<String>,
    passes: usize,
    /// How many rules within `anyOf` and `oneOf` one value can break.
    branch_rules: usize,
    /// The width of its patterns for names. If it has any, names are data, and so may be one that fits none.
    name_width: usize,
}

impl Compiled {
    pub(super) fn new(schema: &Value) -> Result<Self> {
        // For `patternProperties`. This engine takes linear time, where the default one can backtrack.
        let patterns = PatternOptions::regex().size_limit(limits::SCHEMA_PATTERN_BYTES);
        let options = jsonschema::options().offline().with_pattern_options(patterns).should_validate_formats(true);
        let options = options.with_keyword("pattern", |_, pattern, _| Ok(Box::new(Pattern::new(pattern)?)));
        let validator = options.build(schema).map_err(|error| {
            let (place, flaw) = (error.instance_path(), excerpt(error.to_string().as_bytes()));
            let way_out = match place.as_str().contains("/pattern") {
                true => {
                    "correct it; a pattern must be small, and in patternProperties cannot look around or refer back"
                }
                false => "correct it",
            };
            Error::invalid(format!("it is not a valid JSON Schema at #{}: {flaw}", excerpt(place.as_bytes())), way_out)
        })?;
        Ok(Self {
            validator,
            paths: fields::of(schema).into_keys().collect(),
            passes: passes(schema),
            branch_rules: branch_rules(schema),
            name_width: name_width(schema),
        })
    }

    /// The first rule of `schema`, from which this was compiled, that the payload breaks.
    pub(super) fn broken_rule(&self, schema: &Value, payload: &[u8]) -> Option<String> {
        let name_cost =
            |token| if let Token::Field(name) = token { linear_cost(self.name_width, name.len()) } else { 0 };
        let names: usize = if self.name_width > 0 { json::walk(payload).map(name_cost).sum() } else { 0 };
        if self.passes.saturating_mul(payload.len()).saturating_add(names) > limits::SCHEMA_WORK {
            return Some("it is too costly to judge: send less, or give the schema fewer alternatives".to_owned());
        }
        let Ok(data) = serde_json::from_slice::<Value>(payload) else {
            return Some("its payload is not JSON that a schema can judge".to_owned());
        };
        match within_bound(|| self.validator.is_valid(&data)) {
            Some(true) => return None,
            Some(false) => {}
            None => {
                return Some(
                    "it is too costly to judge: send less, or write patterns with no look-around, backreference or long repeat"
                        .to_owned(),
                );
            }
        }
        // To say why no alternative fits, the validator collects every error of each.
        let is_small = self.branch_rules.saturating_mul(values(&data)) <= limits::SCHEMA_ERRORS;
        match within_bound(|| is_small.then(|| self.validator.validate(&data))).flatten() {
            Some(verdict) => verdict.err().map(|error| excerpt(self.describe(schema, &error).as_bytes())),
            None => Some("data does not fit its schema, and is too large to say where".to_owned()),
        }
    }

    fn describe(&self, schema: &Value, error: &ValidationError<'_>) -> String {
        // An index is left out, so that quarantine groups the events that break one rule.
        let path = error.instance_path().segments().fold(ROOT.to_owned(), |path, segment| match segment {
            LocationSegment::Index(_) => format!("{path}[]"),
            LocationSegment::Property(name) => {
                Some(child(&path, &name)).filter(|known| self.paths.contains(known)).unwrap_or(format!("{path}.*"))
            }
        });
        match error.kind() {
            ValidationErrorKind::Required { property } => {
                format!("{} is required, and missing", child(&path, property.as_str().unwrap_or("*")))
            }
            ValidationErrorKind::AdditionalProperties { unexpected }
            | ValidationErrorKind::UnevaluatedProperties { unexpected } => {
                let name = unexpected.first().filter(|name| self.name_width == 0 && is_plain_name(name));
                let name = name.map_or("*", String::as_str);
                format!("{} is not in the schema, which allows no other fields", child(&path, name))
            }
            kind => {
                let rule = schema.pointer(error.schema_path().as_str()).map(Value::to_string);
                let rule = rule.filter(|rule| rule.len() <= limits::QUOTED_RULE_BYTES);
                format!("{path} breaks \"{}\"{}", kind.keyword(), rule.map(|it| format!(": {it}")).unwrap_or_default())
            }
        }
    }
}

/// Whether it looks like a name that a programmer chose, and not like an address or an id.
fn is_plain_name(name: &str) -> bool {
    name.len() <= limits::NAME_BYTES && name.chars().all(|letter| letter.is_ascii_alphabetic() || letter == '_')
}

fn children(json: &Value) -> impl Iterator<Item = &Value> {
    json.as_array().into_iter().flatten().chain(json.as_object().into_iter().flat_map(Map::values))
}

fn values(json: &Value) -> usize {
    1 + children(json).map(values).sum::<usize>()
}

fn name_width(schema: &Value) -> usize {
    let patterns = schema.get("patternProperties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
    patterns.map(|pattern| width(pattern)).chain(children(schema).map(name_width)).fold(0, usize::saturating_add)
}

/// Errs on the high side: it takes every value within the alternatives for a rule.
fn branch_rules(schema: &Value) -> usize {
    let is_branching = schema.get("anyOf").or(schema.get("oneOf")).is_some();
    if is_branching { values(schema) } else { children(schema).map(branch_rules).max().unwrap_or(0) }
}

/// The most subschemas that can apply to any one byte of a payload. Fields and items divide a payload among them, while
/// each alternative reads all of it.
fn passes(schema: &Value) -> usize {
    let listed = |keywords: &[&str]| -> Vec<usize> {
        keywords.iter().flat_map(|keyword| one_or_many(&schema[*keyword])).map(passes).collect()
    };
    let named = |keywords: &[&str]| -> Vec<usize> {
        let objects = keywords.iter().filter_map(|keyword| schema[*keyword].as_object());
        objects.flat_map(|object| object.values()).map(passes).collect()
    };
    let parts = listed(&["items", "prefixItems", "additionalItems", "additionalProperties", "propertyNames"]);
    let deepest = parts.into_iter().chain(named(&["properties"])).max().unwrap_or(0);
    let unevaluated = listed(&["unevaluatedItems", "unevaluatedProperties"]);
    // These two run their neighbours again, to learn what those have covered.
    let repeats = 1 + unevaluated.len();
    let options = one_or_many(&schema["enum"]).iter().filter(|option| !option.is_string()).count();
    let wholes = listed(&["allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contains"]).into_iter();
    let wholes = wholes.chain(named(&["patternProperties", "dependentSchemas", "dependencies"])).chain(unevaluated);
    wholes.chain([deepest, options]).fold(1, usize::saturating_add).saturating_mul(repeats)
}
