//! From the settings `when` and `template` to programs.
//!
//! A structure becomes one program that writes JSON, so that all its strings share one limit of work. Each string
//! passes through `tojson`, and so no value can change the structure.

use std::sync::Arc;

use minijinja::AutoEscape;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::output::{IN_FORM, IN_JSON_STRING, quoted};
use super::program::{Program, Source, check_syntax};
use super::scope::Scope;
use crate::cache::Cache;
use crate::outbox::form;
use crate::text::excerpt;
use crate::{Error, Result, limits};

/// The key that makes a table stand for one item for each of a list.
const FOR: &str = "$for";
const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

/// All that decides a body. The file keeps one for each delivery, as JSON.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub(crate) enum Template {
    /// Its values are escaped as the content type needs.
    Text {
        text: String,
        content_type: String,
    },
    Json(Value),
    Form(Value),
    /// The parts of a mail, as JSON. Every string gives text, and that under `html` escapes its values.
    Fields(Value),
}

impl Template {
    pub(crate) fn to_stored(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// A compiled template.
pub(crate) struct Renderer {
    program: Program,
    content_type: String,
    finish: fn(String) -> Result<Vec<u8>, String>,
}

impl Renderer {
    /// Compiles what [`Template::to_stored`] gave, unless this process has done so already.
    pub(crate) fn of(stored: &str) -> Result<Arc<Self>> {
        static COMPILED: Cache<String, Arc<Renderer>> = Cache::new();
        cached(&COMPILED, stored, || {
            match stored.starts_with(r#"{"fields":"#) {
                true => check_size("mail, with its files as base64,", stored, limits::RENDERED_BYTES as u64),
                false => check_size("template", stored, limits::TEMPLATE_BYTES),
            }?;
            Self::new(serde_json::from_str(stored).map_err(|_| {
                Error::invalid("this build cannot read its template", "upgrade this program, or add the endpoint again")
            })?)
        })
    }

    fn new(template: Template) -> Result<Self> {
        let as_is = |text: String| Ok(text.into_bytes());
        let (setting, tree, content_type) = match &template {
            Template::Text { text, content_type } => return Self::text(text, content_type),
            Template::Json(tree) => ("template", tree, JSON),
            Template::Form(tree) => ("template", tree, FORM),
            Template::Fields(tree) => ("mail", tree, JSON),
        };
        let mut structure = Structure { is_text: matches!(template, Template::Fields(_)), ..Structure::default() };
        structure.add(tree, setting, 0)?;
        structure.flush();
        Ok(Self {
            program: Program::new(setting, structure.source, AutoEscape::None, limits::TEMPLATE_FUEL)?,
            content_type: content_type.to_owned(),
            finish: if content_type == FORM { |json: String| form::encode(json.as_bytes()) } else { as_is },
        })
    }

    fn text(text: &str, content_type: &str) -> Result<Self> {
        check_syntax("template", text, text)?;
        let mut source = Source::default();
        source.start("template");
        source.push(text);
        let media_type = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let is_json = media_type.ends_with("/json") || media_type.ends_with("+json");
        let escape = match media_type.as_str() {
            FORM => AutoEscape::Custom(IN_FORM.into()),
            _ if media_type.ends_with("json") => AutoEscape::Custom(IN_JSON_STRING.into()),
            _ if media_type.ends_with("html") || media_type.ends_with("xml") => AutoEscape::Html,
            _ => AutoEscape::None,
        };
        let as_json = |text: String| match serde_json::from_str::<IgnoredAny>(&text) {
            Ok(_) => Ok(text.into_bytes()),
            Err(error) => Err(format!("template: the result is not JSON: {error}")),
        };
        Ok(Self {
            program: Program::new("template", source, escape, limits::TEMPLATE_FUEL)?,
            content_type: content_type.to_owned(),
            finish: if is_json { as_json } else { |text: String| Ok(text.into_bytes()) },
        })
    }

    pub(crate) fn content_type(&self) -> &str {
        &self.content_type
    }

    /// The error is a reason for quarantine.
    pub(crate) fn render(&self, scope: &Scope) -> Result<Vec<u8>, String> {
        (self.finish)(self.program.run(scope).map_err(|failure| failure.reason)?)
    }
}

/// A compiled `when`, or a rule about answers.
pub(crate) struct Condition(pub(super) Program);

impl Condition {
    /// Compiles an expression, unless this process has done so already.
    pub(crate) fn of(when: &str) -> Result<Arc<Self>> {
        static COMPILED: Cache<String, Arc<Condition>> = Cache::new();
        cached(&COMPILED, when, || Self::new("when", when, Source::default()))
    }

    pub(super) fn new(setting: &str, text: &str, mut source: Source) -> Result<Self> {
        check_size(setting, text, limits::TEMPLATE_BYTES)?;
        let expression = without_braces(text);
        if expression.is_empty() {
            return Err(Error::invalid(format!("{setting} is empty"), "write a condition, or remove the setting"));
        }
        check_syntax(setting, &format!("{{% if {expression} %}}{{% endif %}}"), expression)?;
        source.start(setting);
        source.push(&format!("{{% if {expression} %}}1{{% endif %}}"));
        Program::new(setting, source, AutoEscape::None, limits::WHEN_FUEL).map(Self)
    }

    /// The error is a reason for quarantine.
    pub(crate) fn holds(&self, scope: &Scope) -> Result<bool, String> {
        Ok(!self.0.run(scope).map_err(|failure| failure.reason)?.is_empty())
    }
}

pub(super) fn cached<T>(
    cache: &Cache<String, Arc<T>>,
    text: &str,
    compile: impl FnOnce() -> Result<T>,
) -> Result<Arc<T>> {
    cache.get(text).map_or_else(|| compile().map(|it| cache.get_or_add(text.to_owned(), || Arc::new(it))), Ok)
}

fn check_size(setting: &str, text: &str, limit: u64) -> Result<()> {
    if text.len() as u64 <= limit {
        return Ok(());
    }
    Err(Error::invalid(format!("{setting} is over the limit of {} MiB", limit >> 20), "shorten it"))
}

pub(super) fn without_braces(condition: &str) -> &str {
    lone_expression(condition.trim()).unwrap_or(condition.trim())
}

/// What stands between the braces, if `text` is one `{{ … }}` and nothing else.
fn lone_expression(text: &str) -> Option<&str> {
    let inner = text.strip_prefix("{{")?.strip_suffix("}}")?;
    let inner = inner.strip_prefix('-').unwrap_or(inner);
    let inner = inner.strip_suffix('-').unwrap_or(inner);
    check_syntax("", &format!("{{{{ ({inner}) }}}}"), "").ok().map(|()| inner)
}

#[derive(Default)]
struct Structure {
    source: Source,
    /// JSON that comes next and depends on no event.
    fixed: String,
    /// Even a lone value becomes text.
    is_text: bool,
}

impl Structure {
    fn add(&mut self, value: &Value, place: &str, depth: usize) -> Result<()> {
        if depth > limits::TEMPLATE_DEPTH {
            let problem = format!("{} nests deeper than {} levels", excerpt(place.as_bytes()), limits::TEMPLATE_DEPTH);
            return Err(Error::invalid(problem, "flatten it"));
        }
        match value {
            Value::String(text) if text.contains('{') => return self.add_string(text, place),
            Value::Array(items) => return self.add_list(items, place, depth),
            Value::Object(fields) if fields.contains_key(FOR) => {
                return self.add_list(std::slice::from_ref(value), place, depth);
            }
            Value::Object(fields) => return self.add_object(fields, place, depth),
            _ => self.fixed.push_str(&value.to_string()),
        }
        Ok(())
    }

    fn add_object(&mut self, fields: &Map<String, Value>, place: &str, depth: usize) -> Result<()> {
        // How the TOML parser hands over a date with no quotes.
        if let Some(date) = fields.get("$__toml_private_datetime") {
            return self.add(date, place, depth);
        }
        self.fixed.push('{');
        for (index, (name, value)) in fields.iter().filter(|(name, _)| *name != FOR).enumerate() {
            self.fixed.extend([if index > 0 { "," } else { "" }, &quoted(name), ":"]);
            self.add(value, &format!("{place}.{}", excerpt(name.as_bytes())), depth + 1)?;
        }
        self.fixed.push('}');
        Ok(())
    }

    /// Each item is written with a comma after it, and the filter `_list` drops the last.
    fn add_list(&mut self, items: &[Value], place: &str, depth: usize) -> Result<()> {
        self.jinja("{% filter _list %}");
        for (index, item) in items.iter().enumerate() {
            let place = format!("{place}[{index}]");
            match item.as_object().and_then(|fields| Some((fields, fields.get(FOR)?))) {
                Some((fields, head)) => {
                    self.start_loop(head, &format!("{place}.{FOR}"))?;
                    self.add_object(fields, &place, depth)?;
                    self.jinja(",{% endfor %}");
                }
                None => {
                    self.add(item, &place, depth + 1)?;
                    self.fixed.push(',');
                }
            }
        }
        self.jinja("{% endfilter %}");
        Ok(())
    }

    fn start_loop(&mut self, head: &Value, place: &str) -> Result<()> {
        let head = head.as_str().filter(|head| head.contains(" in ") && !head.contains("%}")).ok_or_else(|| {
            Error::invalid(format!("{place} names no item and list"), "write it as \"line in data.lines\"")
        })?;
        let tag = format!("{{% for {head} %}}");
        check_syntax(place, &format!("{tag}{{% endfor %}}"), head)?;
        self.flush();
        self.source.start(place);
        self.source.push(&tag);
        Ok(())
    }

    fn add_string(&mut self, text: &str, place: &str) -> Result<()> {
        check_syntax(place, text, text)?;
        self.flush();
        self.source.start(place);
        if let Some(expression) = lone_expression(text).filter(|_| !self.is_text) {
            self.source.push(&format!("{{{{ ({expression})|tojson }}}}"));
            return Ok(());
        }
        // A brace at the end would join the tag after it.
        let (text, brace) = text.strip_suffix('{').map_or((text, ""), |text| (text, "{{ '{' }}"));
        let (open, close) = match self.is_text && place == "mail.html" {
            true => ("{% autoescape 'html' %}", "{% endautoescape %}"),
            false => ("", ""),
        };
        self.source.push(&format!("{{% filter tojson %}}{open}{text}{brace}{close}{{% endfilter %}}"));
        Ok(())
    }

    fn jinja(&mut self, tag: &str) {
        self.flush();
        self.source.push(tag);
    }

    /// As a string literal, since JSON's braces could read as tags.
    fn flush(&mut self) {
        if !self.fixed.is_empty() {
            self.source.push(&format!("{{{{ {} }}}}", quoted(&std::mem::take(&mut self.fixed))));
        }
    }
}
