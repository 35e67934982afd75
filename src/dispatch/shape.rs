//! How an event is to become a body: in a format, or through a template.

use std::collections::HashMap;
use std::sync::Arc;

use rusqlite::Connection;

use crate::Result;
use crate::outbox::endpoint::{BodyFormat, Settings};
use crate::outbox::template::Renderer;
use crate::tables::templates;

#[derive(Clone)]
pub(crate) enum Shape {
    Format(BodyFormat),
    Template(Arc<Renderer>),
    /// A stored template that this build cannot compile, and why.
    Unusable(String),
}

impl Shape {
    /// That of a delivery which is routed now.
    pub(crate) fn current(settings: &Settings) -> Self {
        settings.template().map_or(Self::Format(settings.body), |template| Self::compile(&template.to_stored()))
    }

    fn compile(definition: &str) -> Self {
        Renderer::of(definition).map_or_else(|error| Self::Unusable(error.one_line()), Self::Template)
    }
}

/// The shapes that deliveries have kept. Each template is read once for a batch.
#[derive(Default)]
pub(crate) struct Shapes(HashMap<i64, Shape>);

impl Shapes {
    pub(crate) fn get(&mut self, connection: &Connection, format: BodyFormat, template: Option<i64>) -> Result<Shape> {
        let Some(number) = template else { return Ok(Shape::Format(format)) };
        if let Some(known) = self.0.get(&number) {
            return Ok(known.clone());
        }
        let shape = Shape::compile(&templates::definition(connection, number)?.unwrap_or_default());
        Ok(self.0.entry(number).or_insert(shape).clone())
    }
}
