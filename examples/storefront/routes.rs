//! What each URL does.

use std::error::Error;

use askama::Template;
use sealpost::http::{Request, Response, StatusCode, header};
use sealpost::rusqlite::OptionalExtension;
use sealpost::{Dashboard, Receiver, SampleRequest, Source, Store, Verifier};
use serde_json::json;

use crate::orders::{self, CURRENCY, PAYMENT, PRODUCTS};
use crate::page::Page;

type Answer = Result<Response<Vec<u8>>, Box<dyn Error>>;

pub struct Shop {
    pub store: Store,
    pub inbox: Receiver,
    pub dashboard: Dashboard,
    pub warehouse: Verifier,
    pub mock_stripe: Option<Source>,
}

impl Shop {
    pub fn answer(&self, request: &Request<Vec<u8>>) -> Response<Vec<u8>> {
        let path: Vec<_> = request.uri().path().split('/').skip(1).collect();
        let answer = match (request.method().as_str(), &path[..]) {
            ("GET" | "HEAD", [""]) => self.page(),
            ("POST", ["checkout", product]) => self.checkout(product, request.uri().query()),
            ("POST", ["pay", order]) => self.play_stripe(order),
            (_, ["hooks", source]) => Ok(self.inbox.receive(source, request)),
            (_, ["ops", ..]) => Ok(self.dashboard.respond(request)),
            (_, ["warehouse"]) => Ok(self.play_warehouse(request)),
            _ => Ok(status(StatusCode::NOT_FOUND)),
        };
        answer.unwrap_or_else(|error| {
            eprintln!("{error}");
            status(StatusCode::SERVICE_UNAVAILABLE)
        })
    }

    fn page(&self) -> Answer {
        let page = Page::read(&self.store, self.mock_stripe.is_some())?;
        Ok(Response::builder().header(header::CONTENT_TYPE, "text/html; charset=utf-8").body(page.render()?.into())?)
    }

    fn checkout(&self, product: &str, visit: Option<&str>) -> Answer {
        let Some((product, price)) = PRODUCTS.into_iter().find(|(name, _)| *name == product) else {
            return Ok(status(StatusCode::NOT_FOUND));
        };
        orders::checkout(&self.store, product, price, visit)?;
        back_to_the_page()
    }

    /// Sends the event twice, as Stripe sometimes does.
    fn play_stripe(&self, order: &str) -> Answer {
        let find = "SELECT total FROM orders WHERE id = ?1";
        let total: Option<i64> =
            self.store.read(|db| Ok(db.query_row(find, [order], |row| row.get(0)).optional()?))?;
        let (Some(stripe), Some(total)) = (&self.mock_stripe, total) else {
            return Ok(status(StatusCode::NOT_FOUND));
        };
        let payment = json!({
            "id": format!("pi_{order}"), "amount_received": total, "currency": CURRENCY, "metadata": { "order_id": order },
        });
        let event = json!({ "id": format!("evt_{order}"), "type": PAYMENT, "data": { "object": payment } });
        let request = SampleRequest::new(stripe, event.to_string()).sign()?;
        for _ in 0..2 {
            let answer = self.inbox.receive("stripe", &request);
            if !answer.status().is_success() {
                return Ok(answer);
            }
        }
        back_to_the_page()
    }

    fn play_warehouse(&self, request: &Request<Vec<u8>>) -> Response<Vec<u8>> {
        match self.warehouse.verify(request) {
            Ok(message) => {
                println!(
                    "the warehouse got {} for order {}",
                    message.event_type(),
                    message.aggregate().unwrap_or_default().1
                );
                status(StatusCode::OK)
            }
            Err(rejection) => status(rejection.status()),
        }
    }
}

fn back_to_the_page() -> Answer {
    Ok(Response::builder().status(StatusCode::SEE_OTHER).header(header::LOCATION, "/").body(Vec::new())?)
}

fn status(status: StatusCode) -> Response<Vec<u8>> {
    let mut response = Response::new(status.to_string().into());
    *response.status_mut() = status;
    response
}
