//! The settings `when` and `template`.

use std::path::Path;

use serde_json::Value;

use super::{Kind, Mail, Settings, TemplateSetting, Written};
use crate::outbox::template::{Condition, Renderer, Template, file};
use crate::tables::deliveries::BodyFormat;
use crate::{Error, Result, json};

impl TemplateSetting {
    pub(super) fn is_empty(&self) -> bool {
        self.0 == ""
    }
}

impl Settings {
    /// What a delivery that is routed now keeps, if its body is not the event itself.
    pub(crate) fn template(&self) -> Option<Template> {
        if let Kind::Mail(mail) = &self.kind {
            return Some(Template::Fields(serde_json::json!(mail.fields)));
        }
        Some(match &self.template.as_ref()?.0 {
            Value::String(text) => Template::Text { text: text.clone(), content_type: self.text_type().to_owned() },
            tree if self.body == BodyFormat::Form => Template::Form(tree.clone()),
            tree => Template::Json(tree.clone()),
        })
    }

    fn text_type(&self) -> &str {
        let mut headers = self.message().into_iter().flat_map(|message| &message.headers);
        let header = headers.find(|(name, _)| name.trim().eq_ignore_ascii_case("content-type"));
        let written = header.filter(|(_, value)| !value.0.is_reference()).map(|(_, value)| value.0.as_written());
        written.unwrap_or("text/plain; charset=utf-8")
    }

    pub(super) fn check_templates(&self) -> Result<()> {
        self.when.as_deref().map(Condition::of).transpose()?;
        self.answers().rules().try_for_each(|rule| rule.compile().map(drop))?;
        let problem = match self.template.as_ref().map(|template| &template.0) {
            Some(Value::Null | Value::Bool(_) | Value::Number(_)) => Some("template is neither a table nor text"),
            Some(Value::String(_) | Value::Array(_)) if self.body == BodyFormat::Form => {
                Some("a form needs a template that is a table")
            }
            _ => None,
        };
        if let Some(problem) = problem {
            return Err(Error::invalid(
                problem,
                "write it as a table, such as { text = \"Order {{ aggregate.id }}\" }",
            ));
        }
        self.template().map(|template| Renderer::of(&template.to_stored())).transpose().map(drop)
    }
}

impl Written {
    pub(super) fn resolve_template_paths(&mut self, folder: &Path) {
        self.mail.iter_mut().flat_map(Mail::bodies_mut).for_each(|body| file::relative_to(body, folder));
        self.mail.iter_mut().flat_map(|mail| &mut mail.attachments).for_each(|it| it.relative_to(folder));
        if let Some(TemplateSetting(Value::String(text))) = &mut self.template {
            file::relative_to(text, folder);
        }
    }

    /// Replaces each `file:` template with what the file holds: a structure if its name ends in `.json`, or else text.
    pub(super) fn read_templates(&mut self) -> Result<()> {
        self.mail.iter_mut().flat_map(Mail::bodies_mut).try_for_each(file::read)?;
        self.mail.iter_mut().flat_map(|mail| &mut mail.attachments).try_for_each(|it| it.read())?;
        if let Some(TemplateSetting(template)) = &mut self.template
            && let Value::String(text) = template
        {
            let is_json = |path: &&Path| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
            let json_file = file::path(text).filter(is_json).map(Path::to_owned);
            file::read(text)?;
            if let Some(path) = json_file {
                *template = structure(text, &path)?;
            }
        }
        Ok(())
    }
}

fn structure(text: &str, path: &Path) -> Result<Value> {
    serde_json::from_str(text).ok().filter(|tree: &Value| tree.is_object() || tree.is_array()).ok_or_else(|| {
        let flaw = json::flaw(text).unwrap_or_else(|| "it is no object or list, or nests too deep".to_owned());
        Error::invalid(
            format!("the template {} is not a JSON structure: {flaw}", path.display()),
            "keep Jinja inside its strings, or give a text template another ending than .json",
        )
    })
}
