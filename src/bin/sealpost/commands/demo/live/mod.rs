//! `demo --dashboard`: a shop that stays open, with things going wrong for its owner to put right.

mod history;
mod partners;
mod shop;

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use sealpost::{Dashboard, Relay, Role, Secret, Server, Store};
use serde_json::json;
use tracing::subscriber::{NoSubscriber, with_default};

use super::GRACE;
use super::till::Till;
use crate::context::Context;
use crate::failure::Result;
use crate::output;
use crate::signals::Stop;

const BETWEEN_ORDERS: Duration = Duration::from_secs(8);
/// Mail is down for this part of every `ROUND` seconds.
const OUTAGE: std::ops::Range<u64> = 10..190;
const ROUND: u64 = 600;

pub fn run(folder: &Path, listen: &str, stop: &Stop, context: &Context) -> Result {
    let port = Server::bind(listen)?;
    let (path, secret, token) = (folder.join("shop.db"), Secret::generate()?, Secret::generate()?);
    output::note("Simulating a day of trade, so that the charts have something to show");
    // The simulated failures are not logged.
    let mut order = with_default(NoSubscriber::new(), || history::simulate(&path, &secret))?;

    let opened = Instant::now();
    let partners = Server::bind("127.0.0.1:0")?.start(move |request| {
        let mail_is_down = OUTAGE.contains(&(opened.elapsed().as_secs() % ROUND));
        partners::answer(request.uri().path().trim_start_matches('/'), request.body(), mail_is_down)
    })?;
    let store = Store::open(path)?;
    shop::add_endpoints(&store, &format!("http://{}", partners.address()), &secret)?;
    let (inbox, relay) = (shop::inbox(&store, &secret).start()?, Relay::start(&store)?);
    let chores = shop::chores(&store).start()?;
    let mut till = Till::open(&folder.join("till.db"), &store, inbox.receiver())?;
    till.connect()?;

    let query = form_urlencoded::Serializer::new(String::new()).append_pair("token", &token).finish();
    let link = format!("http://{}/sign-in?{query}", port.address());
    let dashboard = Dashboard::builder().token("owner", Role::Admin, &token).build(&store)?;
    let admin = port.start(move |request| dashboard.respond(&request))?;
    context.report(&json!({ "link": link, "token": token }), |_| {
        say!("The shop is open. One order is stuck, and its mail service is about to go down for three minutes.");
        say!("This link signs you in. Ctrl-C ends the demo.");
        say!();
        say!("  {link}");
    });

    while !stop.is_asked() {
        order += 1;
        shop::checkout(&store, order, shop::Sku::Valid, SystemTime::now())?;
        inbox.receiver().route(&shop::payment(order, &secret).sign()?);
        till.sell(order, "total")?;
        let next = Instant::now() + BETWEEN_ORDERS;
        stop.wait_unless(|| Instant::now() >= next);
    }
    admin.shutdown(GRACE)?;
    till.close(GRACE)?;
    chores.shutdown(GRACE)?;
    inbox.shutdown(GRACE)?;
    relay.shutdown(GRACE)?;
    Ok(partners.shutdown(GRACE)?)
}
