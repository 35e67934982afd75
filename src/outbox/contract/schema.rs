//! Reads a schema and writes out its references. What is stored is then one finite tree that needs no other file, and
//! whose cost can be told from its shape.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::draft::{Draft, HOLD_NAMED_SCHEMAS, HOLD_SCHEMAS};
use crate::text::excerpt;
use crate::{Error, Result, bounded, json, limits};

/// The keywords that only serve references.
const FOR_REFERENCES: [&str; 7] = ["$ref", "$defs", "definitions", "$id", "id", "$anchor", "$schema"];
/// The keywords that no payload can break.
pub(super) const ANNOTATIONS: [&str; 9] =
    ["title", "description", "examples", "default", "deprecated", "readOnly", "writeOnly", "$comment", "$schema"];

pub(super) fn from_file(path: &Path) -> Result<Value> {
    let path = path.canonicalize().map_err(|error| unreadable(&error))?;
    let document = Document::new(Rc::new(read(&path)?), Some(path.clone()), Draft::default());
    Inliner { folder: path.parent().map(Path::to_owned), ..Inliner::default() }.whole(&document)
}

pub(super) fn from_value(schema: &Value) -> Result<Value> {
    Inliner::default().whole(&Document::new(Rc::new(schema.clone()), None, Draft::default()))
}

fn unreadable(error: &std::io::Error) -> Error {
    Error::invalid(format!("it cannot be read: {error}"), "check the path, its size, and that you may read it")
}

fn read(path: &Path) -> Result<Value> {
    let bytes = bounded::read(path, limits::SCHEMA_BYTES).map_err(|error| unreadable(&error))?;
    let text = String::from_utf8(bytes).map_err(|_| Error::invalid("it is not UTF-8 text", "save it as UTF-8"))?;
    let text = text.trim_start_matches('\u{feff}');
    serde_json::from_str(text).map_err(|error| {
        let flaw = json::flaw(text).unwrap_or_else(|| error.to_string());
        Error::invalid(format!("it is not JSON: {flaw}"), "correct it, or draft one with `sealpost contract infer`")
    })
}

fn too_large() -> Error {
    Error::invalid(
        format!(
            "with its references written out it is over {} MiB, {} subschemas or {} levels",
            limits::SCHEMA_BYTES >> 20,
            limits::SCHEMA_PARTS,
            limits::SCHEMA_DEPTH
        ),
        "describe only the fields that receivers rely on",
    )
}

#[derive(Clone)]
struct Document {
    root: Rc<Value>,
    /// `None` for a schema that a program gave.
    path: Option<PathBuf>,
    draft: Draft,
}

impl Document {
    /// One that names no draft has that of the document that refers to it.
    fn new(root: Rc<Value>, path: Option<PathBuf>, outer: Draft) -> Self {
        Self { draft: outer.inside(&root), root, path }
    }

    /// Has a part of this document name its draft, unless it is all from another that does.
    fn name_draft(&self, part: &mut Value) {
        if let Some((keywords, draft)) = part.as_object_mut().zip(self.root.get("$schema")) {
            keywords.entry("$schema").or_insert(draft.clone());
        }
    }
}

#[derive(Default)]
struct Inliner {
    /// No file outside it is read.
    folder: Option<PathBuf>,
    files: HashMap<PathBuf, Rc<Value>>,
    /// The references that are being written out, outermost first.
    open: Vec<(Option<PathBuf>, String)>,
    parts: usize,
    bytes: u64,
}

impl Inliner {
    fn whole(mut self, document: &Document) -> Result<Value> {
        let mut schema = self.schema(&document.root, document, 0)?;
        if !schema.is_object() {
            return Err(Error::invalid("it is not a JSON object", "write one such as {\"type\": \"object\"}"));
        }
        document.name_draft(&mut schema);
        // The stored text must parse again, whatever an `enum` or an example holds.
        if json::is_deeper_than(schema.to_string().as_bytes(), 3 * limits::SCHEMA_DEPTH) {
            return Err(too_large());
        }
        Ok(schema)
    }

    fn schema(&mut self, schema: &Value, document: &Document, depth: usize) -> Result<Value> {
        self.parts += 1;
        if self.parts > limits::SCHEMA_PARTS || depth > limits::SCHEMA_DEPTH {
            return Err(too_large());
        }
        let Value::Object(keywords) = schema else { return self.copy(schema) };
        let mut written = Map::new();
        // Up to draft 7, a reference stands for the whole schema that holds it.
        let is_replaced = document.draft <= Draft::V7 && keywords.contains_key("$ref");
        let counts =
            |keyword: &str| !FOR_REFERENCES.contains(&keyword) && (!is_replaced || ANNOTATIONS.contains(&keyword));
        for (keyword, value) in keywords.iter().filter(|(keyword, _)| counts(keyword)) {
            self.spend(keyword.len())?;
            written.insert(keyword.clone(), self.keyword(keyword, value, document, depth + 1)?);
        }
        let Some(reference) = keywords.get("$ref") else { return Ok(written.into()) };
        // One plain schema can be compared with its next edit, and an `allOf` cannot.
        let can_merge = |target: &Map<String, Value>| {
            written.iter().all(|(keyword, value)| {
                ANNOTATIONS.contains(&keyword.as_str())
                    || keyword == "type" && target.get("type").is_none_or(|own| own == value)
            })
        };
        match self.follow(reference, document, depth + 1)? {
            Value::Object(mut target) if can_merge(&target) => {
                target.extend(written);
                return Ok(target.into());
            }
            target => {
                if let Value::Array(all) = written.entry("allOf").or_insert(Value::Array(Vec::new())) {
                    all.push(target);
                }
            }
        }
        Ok(written.into())
    }

    fn keyword(&mut self, keyword: &str, value: &Value, document: &Document, depth: usize) -> Result<Value> {
        match value {
            _ if matches!(keyword, "$dynamicRef" | "$recursiveRef") => {
                Err(Error::invalid(format!("it uses {keyword}"), "use $ref, or write that part out"))
            }
            Value::Array(list) if HOLD_SCHEMAS.contains(&keyword) => {
                list.iter().map(|schema| self.schema(schema, document, depth)).collect()
            }
            _ if HOLD_SCHEMAS.contains(&keyword) => self.schema(value, document, depth),
            Value::Object(named) if HOLD_NAMED_SCHEMAS.contains(&keyword) => {
                let mut written = Map::new();
                for (name, schema) in named {
                    self.spend(name.len())?;
                    written.insert(name.clone(), self.schema(schema, document, depth)?);
                }
                Ok(written.into())
            }
            _ => self.copy(value),
        }
    }

    fn follow(&mut self, reference: &Value, document: &Document, depth: usize) -> Result<Value> {
        let shown = excerpt(reference.to_string().as_bytes());
        let refuse = |problem: &str, hint: &str| Error::invalid(format!("$ref {shown} {problem}"), hint);
        let reference = reference.as_str().ok_or_else(|| refuse("is not text", "write it as \"#/$defs/NAME\""))?;
        let (file, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let [file, pointer] = [file, pointer].map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
        let target = if file.is_empty() {
            document.clone()
        } else {
            let path = self.own_file(&file, document).ok_or_else(|| {
                refuse("is outside its own files", "refer to a file in or below the schema's folder; none is fetched")
            })?;
            self.open_file(path, document.draft).map_err(|error| error.within(format!("$ref {shown}")))?
        };
        let schema = target.root.pointer(&pointer);
        let schema = schema.ok_or_else(|| refuse("leads to nothing", "write it as \"#/$defs/NAME\""))?;
        let key = (target.path.clone(), pointer);
        if self.open.contains(&key) {
            return Err(refuse("leads back to itself", "describe the levels that receivers rely on, and end with {}"));
        }
        self.open.push(key);
        let mut written = self.schema(schema, &target, depth)?;
        self.open.pop();
        if target.draft != document.draft {
            target.name_draft(&mut written);
        }
        Ok(written)
    }

    fn own_file(&self, name: &str, from: &Document) -> Option<PathBuf> {
        // A URL has a colon, and on Windows even looking at a path with two leading slashes reaches the network.
        if name.contains(':') || name.starts_with(['/', '\\']) {
            return None;
        }
        let path = from.path.as_ref()?.parent()?.join(name).canonicalize().ok()?;
        path.starts_with(self.folder.as_ref()?).then_some(path)
    }

    fn open_file(&mut self, path: PathBuf, outer: Draft) -> Result<Document> {
        let root = match self.files.get(&path) {
            Some(known) => Rc::clone(known),
            None => Rc::new(read(&path)?),
        };
        self.files.insert(path.clone(), Rc::clone(&root));
        Ok(Document::new(root, Some(path), outer))
    }

    fn copy(&mut self, value: &Value) -> Result<Value> {
        self.spend(value.to_string().len())?;
        Ok(value.clone())
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes as u64;
        if self.bytes > limits::SCHEMA_BYTES { Err(too_large()) } else { Ok(()) }
    }
}
