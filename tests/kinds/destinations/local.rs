//! A handler in the sender's own file.

use sealpost::{Endpoint, Store};

use super::inbox::Handler;
use super::{Arrival, Destination, NAME};
use crate::support::operator;

struct Local(Store, Handler);

pub fn local(store: &Store) -> Box<dyn Destination> {
    store.add_endpoint(Endpoint::local(NAME)).unwrap();
    Box::new(Local(store.clone(), Handler::of(store, NAME)))
}

impl Destination for Local {
    fn endpoint(&self) -> Endpoint {
        Endpoint::local(NAME)
    }

    fn arrivals(&self) -> Vec<Arrival> {
        self.1.arrivals()
    }

    /// It is never away, and only a pause gives it a backlog.
    fn set_down(&mut self, is_down: bool) {
        let change = if is_down { Store::pause_endpoint } else { Store::resume_endpoint };
        change(&self.0, NAME, &operator()).unwrap();
    }

    fn step(&mut self) -> bool {
        self.1.step()
    }
}
