//! A shell script that appends its input to a file.

use std::fs;
use std::sync::Arc;

use sealpost::{Endpoint, Store, Transport, internals};

use super::{Arrival, Destination, NAME, STRICT_BYTES};
use crate::binary::Folder;

const SCRIPT: &str = r#"
    [ -s down ] && exit 75
    body=$(cat)
    [ -s strict ] && [ ${#body} -gt "$(cat strict)" ] && exit 65
    printf '%s %s\0' "$SEALPOST_ID" "$body" >> arrivals
"#;

struct Script(Folder);

pub fn command(_: &Store) -> Box<dyn Destination> {
    let folder = Folder::empty();
    folder.write("arrivals", "");
    Box::new(Script(folder))
}

impl Destination for Script {
    fn endpoint(&self) -> Endpoint {
        Endpoint::command(NAME, ["sh", "-c", SCRIPT]).relative_to(self.0.path(""))
    }

    fn transport(&self, store: &Store) -> Option<Arc<dyn Transport>> {
        Some(internals::built_in_transport(store, &self.endpoint()).unwrap())
    }

    fn arrivals(&self) -> Vec<Arrival> {
        let arrivals = fs::read_to_string(self.0.path("arrivals")).unwrap();
        let fields = arrivals.split_terminator('\0').map(|arrival| arrival.split_once(' ').unwrap());
        fields.map(|(id, body)| Arrival { id: id.into(), body: body.into(), ..Arrival::default() }).collect()
    }

    fn set_down(&mut self, is_down: bool) {
        self.0.write("down", if is_down { "yes" } else { "" });
    }

    fn set_strict(&mut self, is_strict: bool) {
        self.0.write("strict", if is_strict { STRICT_BYTES.to_string() } else { String::new() });
    }
}
