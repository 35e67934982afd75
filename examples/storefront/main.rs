//! A shop in one binary, to try in a browser: `cargo run --example storefront [ADDRESS]`.
//!
//! Checkout emits `order.created`. Stripe's `payment_intent.succeeded` marks the order paid once and emits
//! `order.paid`. The relay sends both to a stand-in warehouse, which prints them. All is kept in `storefront.db`.
//! The dashboard is mounted under `/ops`, and a link that signs in to it is printed at the start.
//!
//! With `STRIPE_SECRET` set, `/hooks/stripe` takes Stripe's own events, for payments that have the order's number in
//! `metadata.order_id`. Without it, each order has a button that plays Stripe's part.

mod orders;
mod page;
mod routes;

use std::error::Error;
use std::{env, thread};

use sealpost::{Chores, Dashboard, Endpoint, Inbox, Relay, Role, Secret, Server, Source, Store, Verifier};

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

    // A real shop keeps its token from one start to the next, as in "env:SEALPOST_TOKEN".
    let token = Secret::generate()?;
    let dashboard = Dashboard::builder().token("owner", Role::Admin, &token).prefix("/ops").build(&store)?;

    let mock_stripe = (!is_real).then_some(stripe);
    let shop = Shop { store: store.clone(), inbox: inbox.receiver(), dashboard, warehouse, mock_stripe };
    let _server = server.start(move |request| shop.answer(&request))?;
    let _relay = Relay::start(&store)?;
    let _chores = Chores::start(&store)?;
    println!("the shop is open at {url}");
    let token: String = form_urlencoded::byte_serialize(token.as_bytes()).collect();
    println!("its dashboard is at {url}/ops/sign-in?token={token}");
    // Ctrl-C needs no handling: whatever was acknowledged is on disk.
    loop {
        thread::park();
    }
}
