//! A webhook's receiver on a socket.

use std::sync::Arc;

use parking_lot::Mutex;
use sealpost::{Endpoint, Store};

use super::{Arrival, Destination, NAME, STRICT_BYTES};
use crate::support::{Receiver, SECRET};

struct Http {
    receiver: Receiver,
    arrivals: Arc<Mutex<Vec<Arrival>>>,
}

pub fn http(_: &Store) -> Box<dyn Destination> {
    let mut http = Http { receiver: Receiver::ok(), arrivals: Arc::default() };
    http.set_strict(false);
    Box::new(http)
}

impl Destination for Http {
    fn endpoint(&self) -> Endpoint {
        Endpoint::new(NAME, self.receiver.url("/hooks"), SECRET)
    }

    fn with_field_in_address(&self) -> Endpoint {
        Endpoint::new(NAME, self.receiver.url("/{data.branch}"), SECRET)
    }

    fn arrivals(&self) -> Vec<Arrival> {
        self.arrivals.lock().clone()
    }

    fn set_down(&mut self, is_down: bool) {
        if is_down { self.receiver.go_down() } else { self.receiver.come_up() }
    }

    fn set_strict(&mut self, is_strict: bool) {
        let arrivals = Arc::clone(&self.arrivals);
        self.receiver.answer(move |request| {
            if is_strict && request.body.len() > STRICT_BYTES {
                return 422;
            }
            let (id, body, address) = (request.id().into(), request.text().into(), request.path[1..].into());
            arrivals.lock().push(Arrival { id, body, address });
            200
        });
    }
}
