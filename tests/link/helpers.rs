//! A hub and its tills on real files and manual clocks, with a network that each test decides.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sealpost::http::{Request, Response};
use sealpost::internals::{SteppedCaller, SteppedHub, SteppedRelay, join_by};
use sealpost::{Dashboard, Endpoint, Event, Invite, Role, Store};
use serde_json::json;

use crate::support::{FileShop, SECOND, SECRET, column, extends, operator};

pub type Answer = Option<Response<Vec<u8>>>;

pub fn start() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

pub fn invite() -> Invite {
    Invite::to("https://hq.example")
}

pub fn sale(number: i64) -> Event {
    Event::new("sale.made", json!({ "n": number })).aggregate("drawer", 1)
}

pub fn price(number: i64) -> Event {
    Event::new("price.changed", json!({ "n": number })).aggregate("sku", "tea")
}

/// The `n` of each message from a source, in the order of arrival.
pub fn numbers(store: &Store, source: &str) -> Vec<i64> {
    column(
        store,
        &format!("SELECT body ->> '$.data.n' FROM sealpost_inbox WHERE source = '{source}' ORDER BY position"),
    )
}

/// Handles all that can be, as a SQL consumer does, and returns the `n` of each.
pub fn consume(store: &Store) -> Vec<i64> {
    let next =
        "SELECT position, body ->> '$.data.n' FROM sealpost_inbox WHERE status = 'pending' ORDER BY position DESC";
    let take = |tx: &sealpost::Tx<'_>| {
        let Ok((position, number)) = tx.query_row(next, [], |row| <(i64, i64)>::try_from(row)) else { return Ok(None) };
        tx.execute("UPDATE sealpost_inbox SET status = 'done' WHERE position = ?1", [position])?;
        Ok(Some(number))
    };
    std::iter::from_fn(|| store.write(take).unwrap()).collect()
}

/// A request to the dashboard by someone with this role: its status, and its text.
pub fn visit(store: &Store, role: Role, method: &str, path: &str, form: &str) -> (u16, String) {
    let dashboard = Dashboard::builder().token("ada", role, SECRET).invites(invite(), []).build(store).unwrap();
    let request = Request::builder().method(method).uri(path).header("authorization", format!("Bearer {SECRET}"));
    let response = dashboard.respond(&request.body(form).unwrap());
    (response.status().as_u16(), String::from_utf8(response.into_body()).unwrap())
}

/// The kinds of the alerts about peers.
pub fn peer_alerts(store: &Store) -> Vec<String> {
    store
        .status()
        .unwrap()
        .alerts
        .into_iter()
        .map(|alert| alert.kind)
        .filter(|kind| kind.starts_with("peer_"))
        .collect()
}

pub fn execute(hq: &Hq, sql: &str) {
    hq.store.write(|tx| Ok(tx.execute_batch(sql)?)).unwrap();
}

pub fn route(store: &Store) {
    let mut relay = SteppedRelay::new(store.clone(), []);
    while relay.step().unwrap() {}
}

/// A copy of the file as it is now, with nothing changed in it.
pub fn image(shop: &FileShop) -> Vec<u8> {
    let path = shop.path("image");
    sealpost::rusqlite::Connection::open(shop.store.path())
        .unwrap()
        .execute("VACUUM INTO ?1", [path.to_str()])
        .unwrap();
    let bytes = fs::read(&path).unwrap();
    fs::remove_file(path).unwrap();
    bytes
}

/// A machine that starts with the file that `put` leaves at the path.
pub fn boot(time: SystemTime, put: impl FnOnce(PathBuf)) -> FileShop {
    let (folder, clock) = (tempfile::tempdir().unwrap(), sealpost::ManualClock::new(time));
    put(folder.path().join("shop.db"));
    let store = Store::builder(folder.path().join("shop.db")).relaxed_durability().clock(&clock).open().unwrap();
    FileShop { store, clock, folder }
}

/// Starts on copies of the folder's `hub.db` and `till.db`.
pub fn reopen(folder: &Path, time: SystemTime) -> (Hq, Till) {
    let copy = |name| boot(time, |path| fs::copy(folder.join(name), path).map(drop).unwrap());
    (Hq::on(copy("hub.db")), Till::on(copy("till.db")))
}

pub struct Hq {
    pub shop: FileShop,
    pub hub: SteppedHub,
}

pub struct Till {
    pub shop: FileShop,
    pub sender: SteppedCaller,
    pub poller: SteppedCaller,
}

extends!(Hq, shop: FileShop);
extends!(Till, shop: FileShop);

impl Hq {
    pub fn new() -> Self {
        Self::on(FileShop::at(start()))
    }

    pub fn on(shop: FileShop) -> Self {
        Self { hub: SteppedHub::new(&shop.store), shop }
    }

    /// For a till that is sent prices.
    pub fn code(&self, name: &str) -> String {
        self.store.invite_peer(Endpoint::peer(name).types(["price.*"]), &invite(), &operator()).unwrap().code
    }

    /// As `hq`, which is sent sales.
    pub fn join(&mut self, store: &Store, code: &str) -> sealpost::Result<()> {
        join_by(store, code, &Endpoint::peer("hq").types(["sale.*"]), |request| Some(self.hub.respond(request)))
    }

    /// Adds a group that accepts sales, and returns a code for it.
    pub fn group(&self, group: Endpoint, uses: u32) -> String {
        self.store.add_group(group.clone().accept(["sale.*"])).unwrap();
        self.store.invite_group(group.name(), uses, &invite(), &operator()).unwrap().code
    }

    /// A till that has joined with a group's code, and has said nothing of what it sends.
    pub fn member(&mut self, code: &str) -> Till {
        let shop = FileShop::at(self.clock.now());
        join_by(&shop.store, code, &Endpoint::peer("hq"), |request| Some(self.hub.respond(request))).unwrap();
        Till::on(shop)
    }

    pub fn till(&mut self, name: &str) -> Till {
        let (shop, code) = (FileShop::at(self.clock.now()), self.code(name));
        self.join(&shop.store, &code).unwrap();
        Till::on(shop)
    }
}

impl Till {
    pub fn on(shop: FileShop) -> Self {
        let [sender, poller] = SteppedCaller::pair(&shop.store, "hq").unwrap();
        Self { shop, sender, poller }
    }

    pub fn from_image(image: &[u8], time: SystemTime) -> Self {
        Self::on(boot(time, |path| fs::write(path, image).unwrap()))
    }

    /// Lets each caller make one request, if it has one, after a second has passed.
    pub fn round(&mut self, hq: &mut Hq, mut network: impl FnMut(&mut SteppedHub, &[u8]) -> Answer) {
        [&self.shop, &hq.shop].iter().for_each(|shop| shop.clock.advance(SECOND));
        if let Some(request) = self.sender.call().unwrap() {
            self.sender.finish(network(&mut hq.hub, &request)).unwrap();
        }
        if let Some(request) = self.poller.call().unwrap()
            && self.poller.finish(network(&mut hq.hub, &request)).unwrap()
        {
            self.sender.recheck();
        }
    }

    pub fn sync_over(&mut self, hq: &mut Hq, rounds: usize, mut network: impl FnMut(&mut SteppedHub, &[u8]) -> Answer) {
        route(&self.store);
        route(&hq.store);
        (0..rounds).for_each(|_| self.round(hq, &mut network));
    }

    /// Exchanges over a good network for long enough to move a few batches each way.
    pub fn sync(&mut self, hq: &mut Hq) {
        self.sync_over(hq, 8, |hub, request| Some(hub.respond(request)));
    }
}
