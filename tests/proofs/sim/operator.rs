//! What a person does to endpoints.

use std::time::Duration;

use sealpost::internals;
use sealpost::{BodyFormat, Endpoint, OnQuarantine, Result};

use super::Sim;
use crate::journal::Fact;
use crate::upkeep::operator;
use crate::{payload, warehouse};

impl Sim {
    pub fn configure(&mut self, name: &'static str, endpoint: Endpoint) -> Result<()> {
        let settings = internals::settings(&endpoint)?;
        self.note(format!("{name} is set to {}", settings.stored));
        if settings.on_quarantine == OnQuarantine::Skip {
            self.journal.note(Fact::Lenient(name.to_owned()));
        }
        if self.endpoints.get(name).is_some_and(|old| old.shadow != settings.shadow || old.types != settings.types) {
            self.journal.note(Fact::ReplaysWaived(name.to_owned()));
        }
        self.shop.add_endpoint(endpoint)?;
        self.endpoints.insert(name, settings);
        Ok(())
    }

    pub(super) fn configure_at_random(&mut self, name: &'static str) -> Result<()> {
        let random = &mut self.random;
        let template = (name != warehouse::ENDPOINT && random.bool()).then(|| random.u64(..4));
        let mut endpoint = Endpoint::custom(name)
            .concurrency(random.choice([1, 2, 8]).unwrap())
            .retry([5, 300, 1800].map(Duration::from_secs).into_iter().take(random.usize(1..=3)))
            .on_quarantine(if random.u8(..6) == 0 { OnQuarantine::Skip } else { OnQuarantine::Hold });
        // The warehouse needs every event, in its envelope.
        if name != warehouse::ENDPOINT {
            endpoint = endpoint
                .types([random.choice(["order.*", "order.*", "*.paid"]).unwrap()])
                .body(random.choice([BodyFormat::Envelope, BodyFormat::Payload, BodyFormat::Form]).unwrap());
            if let Some(number) = template {
                endpoint = endpoint.body(BodyFormat::Envelope).template(payload::template(number));
            }
            endpoint = match random.u8(..10) {
                0 => endpoint.shadow(true),
                1 => endpoint.rate_limit(1000, Duration::from_secs(1)),
                2 => endpoint.idempotency_window(Duration::from_secs(3600)),
                _ => endpoint,
            };
        }
        if self.has_contracts && name == "erp" {
            self.journal.note(Fact::Withholds(name.to_owned()));
            endpoint = endpoint.personal_data(false);
        }
        self.configure(name, endpoint)?;
        self.journal.note(Fact::Templated { endpoint: name.to_owned(), template });
        Ok(())
    }

    pub(super) fn change_endpoint(&mut self) -> Result<()> {
        let name = self.any_endpoint();
        self.configure_at_random(name)
    }

    pub(super) fn pause_or_resume(&mut self) -> Result<()> {
        let name = self.any_endpoint();
        if self.endpoints.contains_key(name) && !self.shop.resume_endpoint(name, &operator())? {
            self.note(format!("{name} is paused"));
            self.shop.pause_endpoint(name, &operator())?;
        }
        Ok(())
    }

    pub fn remove_endpoint(&mut self) -> Result<()> {
        let name = "mail";
        if self.endpoints.contains_key(name) {
            self.upset(format!("{name} is removed, with its backlog"));
            for fact in self.journal.facts() {
                if let Fact::Offered(order) = fact {
                    self.journal.note(Fact::Waived((order.number, name.to_owned())));
                }
            }
            self.shop.remove_endpoint(name, true, &operator())?;
            self.endpoints.remove(name);
        }
        Ok(())
    }
}
