//! A shop in one binary, to try in a browser: `cargo run --example storefront [ADDRESS]`.
//!
//! Checkout emits `order.created`. Stripe's `payment_intent.succeeded` marks the order paid once and emits
//! `order.paid`. The relay sends both to a stand-in warehouse, which prints them. All is kept in `storefront.db`.
//!
//! With `STRIPE_SECRET` set, `/hooks/stripe` takes Stripe's own events, for payments that have the order's number in
//! `metadata.order_id`. Without it, each order has a button that plays Stripe's part.

mod orders;
mod page;
mod routes;

use std::error::Error;
use std::{env, thread};

use sealpost::{Endpoint, Inbox, Relay, Secret, Server, Source, Store, Verifier};

use routes::Shop;

fn main() -> Result<(), Box<dyn Error>> {
    tracing_subscriber::fmt().init();
    let server = Server::bind(env::args().nth(1).unwrap_or_else(|| "127.0.0.1:8080".into()))?;
    let url = format!("http://{}", server.address());
    let store = Store::builder("storefront.db").migrations([orders::SCHEMA]).open()?;

    let secret = Secret::generate()?;
    store.add_endpoint(Endpoint::new("warehouse", format!("{url}/warehouse"), &secret).types(["order.*"]))?;
    let warehouse = Verifier::new(&Source::standard("shop", &secret))?;

    let is_real = env::var_os("STRIPE_SECRET").is_some();
    let stripe = Source::stripe("stripe", if is_real { "env:STRIPE_SECRET".into() } else { Secret::generate()? });
    let inbox = Inbox::builder(&store).source(stripe.clone()).on("stripe", orders::PAYMENT, orders::pay).start()?;

    let shop =
        Shop { store: store.clone(), inbox: inbox.receiver(), warehouse, mock_stripe: (!is_real).then_some(stripe) };
    let _server = server.start(move |request| shop.answer(&request))?;
    let _relay = Relay::start(&store)?;
    println!("the shop is open at {url}");
    // Ctrl-C needs no handling: whatever was acknowledged is on disk.
    loop {
        thread::park();
    }
}
