//! Compiled Jinja, and its failures in words that quote no payload.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::panic::{self, AssertUnwindSafe};

use minijinja::machinery::{self, CodeGenerator, Instructions};
use minijinja::{AutoEscape, Environment, ErrorKind};

use super::answer::check_part;
use super::engine::{ENGINE, Operands};
use super::rewrite::{Fields, Flaw, named, rewrite};
use super::scope::{FUNCTIONS, MISSING, RESPONSE, Scope, VARIABLES};
use crate::text::excerpt;
use crate::{Error, Result, limits};

const NAME: &str = "template";

/// Jinja that is put together from the strings of a setting. Each starts a line, so that a failure's line names it.
#[derive(Default)]
pub(super) struct Source {
    text: String,
    lines: usize,
    /// The first line of each string, from 0, and how messages name it.
    places: Vec<(usize, String)>,
    /// It runs on an endpoint's answer, and not on an event.
    is_on_answers: bool,
}

impl Source {
    pub(super) fn on_answers() -> Self {
        Self { is_on_answers: true, ..Self::default() }
    }

    pub(super) fn push(&mut self, jinja: &str) {
        self.lines += jinja.matches('\n').count();
        self.text.push_str(jinja);
    }

    pub(super) fn start(&mut self, place: &str) {
        self.push("{#\n#}");
        self.places.push((self.lines, place.to_owned()));
    }

    fn place(&self, error: &minijinja::Error) -> String {
        self.place_of_line(error.line().unwrap_or(1) - 1)
    }

    fn place_of_line(&self, line: usize) -> String {
        let index = self.places.partition_point(|(first, _)| *first <= line).saturating_sub(1);
        let Some((first, place)) = self.places.get(index) else { return NAME.to_owned() };
        let next = self.places.get(index + 1).map_or(self.lines + 1, |(next, _)| *next);
        if next > first + 1 { format!("{place}, line {}", line.saturating_sub(*first) + 1) } else { place.clone() }
    }
}

/// Refuses Jinja that does not parse. `written` is the part of it that the user wrote, on the same lines.
pub(super) fn check_syntax(place: &str, jinja: &str, written: &str) -> Result<()> {
    if jinja.split("{{").flat_map(|part| part.split("{%")).any(|tag| operators(tag) > limits::TAG_OPERATORS) {
        let problem = format!("{place} does not parse: a tag has over {} operators", limits::TAG_OPERATORS);
        return Err(Error::invalid(problem, "split it up with {% set %}, or test for one of a list with `in`"));
    }
    let Err(error) = ENGINE.template_from_str(jinja) else { return Ok(()) };
    let line = error.line().unwrap_or(1);
    let shown = excerpt(written.lines().nth(line - 1).unwrap_or_default().as_bytes());
    let hint = match written.contains(['“', '”', '‘', '’', '\u{a0}']) {
        true => "between the braces, use straight quotes and plain spaces",
        false => "write Jinja, such as `data.total >= 10000` for when, and `Order {{ aggregate.id }}` for a template",
    };
    let detail = excerpt(error.detail().unwrap_or("it is not Jinja").as_bytes());
    Err(Error::invalid(format!("{place} does not parse at line {line}, `{shown}`: {detail}"), hint))
}

/// The engine compiles a chain such as `a + b + c` by recursion, and does not bound its length.
fn operators(tag: &str) -> usize {
    let Some(end) = tag.rfind("}}").max(tag.rfind("%}")) else { return 0 };
    let words = tag[..end].split(|c: char| !c.is_alphabetic()).filter(|word| ["and", "or", "if", "is"].contains(word));
    words.count() + tag[..end].matches(['|', '~', '+', '-', '*', '/', '%', '.', '(', '[']).count()
}

self_cell::self_cell!(
    struct Compiled {
        owner: Source,
        #[covariant]
        dependent: Instructions,
    }
);

pub(super) struct Failure {
    /// A reason for quarantine.
    pub(super) reason: String,
    pub(super) is_missing_field: bool,
}

fn is_missing_field(error: &minijinja::Error) -> bool {
    error.kind() == ErrorKind::UndefinedError || error.detail().is_some_and(|detail| detail.contains("undefined"))
}

pub(super) struct Program {
    engine: Environment<'static>,
    escape: AutoEscape,
    compiled: Compiled,
    fields: Fields,
}

impl Program {
    /// Each string in `source` has been through [`check_syntax`].
    pub(super) fn new(setting: &str, source: Source, escape: AutoEscape, fuel: u64) -> Result<Self> {
        let (mut engine, initial) = (ENGINE.clone(), escape.clone());
        engine.set_fuel(Some(fuel));
        engine.set_auto_escape_callback(move |_| initial.clone());
        let mut fields = Fields::new();
        let compiled = Compiled::try_new(source, |source| Self::compile(setting, source, &mut fields))?;
        Ok(Self { engine, escape, compiled, fields })
    }

    fn compile<'s>(setting: &str, source: &'s Source, fields: &mut Fields) -> Result<Instructions<'s>> {
        let unparsed = |error: minijinja::Error| {
            let detail = error.detail().unwrap_or("it is not Jinja");
            Error::invalid(format!("{} does not parse: {detail}", source.place(&error)), "make it simpler")
        };
        let template = ENGINE.template_from_str(&source.text).map_err(unparsed)?;
        let (variables, field) = match source.is_on_answers {
            true => (&[RESPONSE][..], "answer is response.json"),
            false => (&VARIABLES[..], "payload is data"),
        };
        // The engine also lists a name that is set in one branch of an `if`.
        let is_known = |name: &str| {
            variables.contains(&name) || FUNCTIONS.contains(&name) || source.text.contains(&format!("set {name}"))
        };
        if let Some(name) = template.undeclared_variables(false).into_iter().filter(|name| !is_known(name)).min() {
            return Err(Error::invalid(
                format!("{setting} has the unknown variable `{}`", excerpt(name.as_bytes())),
                format!("use {}; a field of the {field}.NAME, and text takes quotes", variables.join(", ")),
            ));
        }
        if source.is_on_answers {
            template.undeclared_variables(true).iter().try_for_each(|path| check_part(setting, path))?;
        }
        let tree = machinery::parse(&source.text, NAME, ENGINE.syntax().clone()).map_err(unparsed)?;
        let tree = rewrite(&source.text, &tree, fields).map_err(|Flaw { what, hint, line }| {
            Error::invalid(format!("{} has {what}", source.place_of_line(line)), hint)
        })?;
        let mut generator = CodeGenerator::new(NAME, &source.text);
        generator.compile_stmt(&tree);
        Ok(generator.finish().0)
    }

    fn source(&self) -> &Source {
        self.compiled.borrow_owner()
    }

    pub(super) fn run(&self, scope: &Scope) -> Result<String, Failure> {
        let render = || {
            let (mut text, code, no_blocks) = (String::new(), self.compiled.borrow_dependent(), BTreeMap::new());
            let mut out = machinery::make_string_output(&mut text);
            machinery::eval(&self.engine, code, scope.0.clone(), &no_blocks, &mut out, self.escape.clone())?;
            Ok::<_, minijinja::Error>(text)
        };
        // Filters run while routing, which one event must not end.
        let rendered = panic::catch_unwind(AssertUnwindSafe(render));
        let missing = MISSING.take();
        match rendered.unwrap_or_else(|_| Err(ErrorKind::InvalidOperation.into())) {
            Ok(text) if text.len() > limits::RENDERED_BYTES => Err(Failure {
                reason: format!("template: the result is over the limit of {} MiB", limits::RENDERED_BYTES >> 20),
                is_missing_field: false,
            }),
            Ok(text) => Ok(text),
            Err(error) => Err(Failure {
                reason: format!("{}: {}", self.source().place(&error), self.cause(&error, missing)),
                is_missing_field: is_missing_field(&error),
            }),
        }
    }

    fn cause(&self, error: &minijinja::Error, missing: Option<String>) -> String {
        let detail = error.detail().unwrap_or_default();
        // Other details may quote a value.
        let names_only_types = ["cannot ", "can only ", "tried to use "].iter().any(|start| detail.starts_with(start));
        let subject = if self.source().is_on_answers { "answer" } else { "event" };
        match error.kind() {
            ErrorKind::OutOfFuel => "it ran past its limit of work or size".to_owned(),
            _ if is_missing_field(error) => match missing {
                Some(field) => {
                    format!("the {subject} has no field {}", excerpt(self.without_values(&field).as_bytes()))
                }
                // A field of null or of text, which the scope is never asked for.
                None => format!("the {subject} lacks one of these: {}", self.fields_on(error.line().unwrap_or(1))),
            },
            ErrorKind::UnknownFilter | ErrorKind::UnknownTest | ErrorKind::UnknownMethod if !detail.is_empty() => {
                excerpt(detail.as_bytes())
            }
            _ if names_only_types => {
                let operands = error.source().and_then(|source| source.downcast_ref::<Operands>());
                let fields = operands.map_or_else(|| self.fields_on(error.line().unwrap_or(1)), |it| it.0.clone());
                excerpt(detail.as_bytes()) + &if fields.is_empty() { fields } else { format!(" ({fields})") }
            }
            kind => kind.to_string(),
        }
    }

    /// A name that the template does not spell out is one of the event's values, as in `data.points[data.email]`.
    fn without_values(&self, field: &str) -> String {
        let is_spelt = |step: &&str| self.source().text.contains(step.split_once('[').map_or(*step, |(name, _)| name));
        let steps: Vec<_> = field.split('.').collect();
        let known = steps.iter().copied().take_while(is_spelt).count();
        if known < steps.len() { format!("{}.*", steps[..known].join(".")) } else { field.to_owned() }
    }

    fn fields_on(&self, line: usize) -> String {
        named(self.fields.iter().filter(|(at, name)| usize::from(*at) == line && name.contains('.')))
    }
}
