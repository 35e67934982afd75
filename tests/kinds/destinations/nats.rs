//! A stream on a real `nats-server`.

use async_nats::jetstream::stream::Config;
use sealpost::{Endpoint, Store};

use super::{Arrival, Destination, NAME, STRICT_BYTES};
use crate::broker::{Broker, STREAM};

pub fn nats(_: &Store) -> Box<dyn Destination> {
    Box::new(Broker::with_stream())
}

impl Destination for Broker {
    fn endpoint(&self) -> Endpoint {
        Broker::endpoint(self).named(NAME)
    }

    fn with_field_in_address(&self) -> Endpoint {
        Destination::endpoint(self).subject("outbox.{data.branch}")
    }

    fn arrivals(&self) -> Vec<Arrival> {
        let arrivals = self.messages().into_iter().map(|message| Arrival {
            id: message.headers.get("webhook-id").unwrap().to_string(),
            body: String::from_utf8(message.payload.to_vec()).unwrap(),
            address: message.subject.as_str().rsplit('.').next().unwrap().to_owned(),
        });
        arrivals.collect()
    }

    fn set_down(&mut self, is_down: bool) {
        if is_down { self.stop() } else { self.start() }
    }

    fn set_strict(&mut self, is_strict: bool) {
        self.ask(async |jetstream| {
            let config = jetstream.get_stream(STREAM).await.unwrap().cached_info().config.clone();
            let max_message_size = if is_strict { STRICT_BYTES as i32 } else { -1 };
            jetstream.update_stream(Config { max_message_size, ..config }).await.unwrap();
        });
    }
}
