//! A hub whose products are mirrored to tills in two regions, on one thread. A seed decides which rows and filters
//! change, which exchanges are lost, in what order a till handles its messages, and who goes back in time.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use rusqlite::{Connection, OptionalExtension};
use sealpost::internals::{SteppedCaller, SteppedHub, SteppedRelay, join_by};
use sealpost::ops::{Capture, Retention};
use sealpost::{Endpoint, Invite, ManualClock, Store};

use crate::check::{Findings, Rule, Verdict};
use crate::journal::Fact;
use crate::upkeep::operator;

const HUB: usize = 0;
const SITES: usize = 4;
const REGIONS: [&str; 3] = ["north", "south", "depot"];
const SCHEMA: &str = "CREATE TABLE products (id INTEGER PRIMARY KEY, region TEXT, cents INTEGER, is_stale INTEGER)";

/// Its position and type, and its row's id, region and price.
type Message = (i64, String, Option<i64>, Option<String>, Option<i64>);

struct Site {
    store: Store,
    clock: ManualClock,
    hub: SteppedHub,
    callers: Option<[SteppedCaller; 2]>,
    /// Its name at the hub, once it has joined.
    name: Option<String>,
    image: Option<PathBuf>,
    /// The regions that it has ever been meant to have, and the rows that it has ever had.
    regions: BTreeSet<String>,
    had: BTreeSet<i64>,
}

struct Fleet<'a> {
    folder: &'a Path,
    random: Rng,
    sites: Vec<Site>,
    codes: [String; 2],
    now: SystemTime,
    notes: Vec<Fact>,
}

pub fn history(seed: u64) -> Verdict<Vec<Fact>> {
    let folder = crate::scratch();
    let mut fleet = Fleet::new(folder.path(), seed);
    // In every other history nobody goes back, and so a `deleted` can be held against what the till has had.
    let has_rewinds = seed % 2 == 1;
    (0..250).try_for_each(|_| fleet.act(has_rewinds))?;
    fleet.finish(has_rewinds)?;
    Ok(fleet.notes)
}

fn open(file: &Path, now: SystemTime, seed: u64) -> (Store, ManualClock) {
    let clock = ManualClock::new(now);
    (Store::builder(file).migrations([SCHEMA]).clock(&clock).seed(seed).open().unwrap(), clock)
}

fn group(name: &str, region: &str, takes_latest_only: bool) -> Endpoint {
    let group = Endpoint::peer(name).when(format!("data.region == '{region}'")).mirror(["products"]);
    if takes_latest_only { group.latest_only(["*"]) } else { group }
}

impl<'a> Fleet<'a> {
    fn new(folder: &'a Path, seed: u64) -> Self {
        let (mut random, now) = (Rng::with_seed(seed), super::start_time());
        let sites = Vec::from_iter((0..SITES).map(|site| {
            let (store, clock) = open(&folder.join(site.to_string()), now, random.u64(..));
            let (callers, name, image, regions, had) = Default::default();
            Site { hub: SteppedHub::new(&store), store, clock, callers, name, image, regions, had }
        }));
        let hq = &sites[HUB].store;
        hq.add_capture(&Capture::new("products", ["id", "region", "cents"]).named("product"), &operator()).unwrap();
        let codes = [0, 1].map(|at| {
            hq.add_group(group(REGIONS[at], REGIONS[at], false)).unwrap();
            hq.invite_group(REGIONS[at], 9, &Invite::to("https://hq.example"), &operator()).unwrap().code
        });
        let mut fleet = Self { folder, random, sites, codes, now, notes: Vec::new() };
        (0..20).for_each(|_| fleet.change_row());
        fleet
    }

    fn note(&mut self, what: String) {
        self.notes.push(Fact::Note(what));
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        self.sites.iter().for_each(|site| site.clock.advance(time));
    }

    fn act(&mut self, has_rewinds: bool) -> Verdict {
        self.pass(Duration::from_secs(1));
        let (site, till) = (self.random.usize(..SITES), self.random.usize(1..SITES));
        match self.random.u8(..100) {
            0..25 => self.change_row(),
            25..33 => self.route(),
            33..36 => self.change_filter(till),
            36..38 => self.change_unseen(),
            38..40 => self.restart(site, self.sites[site].store.path().to_owned()),
            40..44 => self.take_image(site),
            44..48 if has_rewinds => self.go_back(site),
            48..51 => self.prune(),
            51..66 => return (0..self.random.u8(1..8)).try_for_each(|_| self.handle(till, has_rewinds).map(drop)),
            _ => self.exchange(till, true),
        }
        Ok(())
    }

    fn finish(&mut self, has_rewinds: bool) -> Verdict {
        for _ in 0..25 {
            self.pass(Duration::from_secs(5));
            self.route();
            for till in 1..SITES {
                self.exchange(till, false);
                while self.handle(till, has_rewinds)? {}
            }
        }
        for till in 1..SITES {
            let rows = |site: usize, region: &str| {
                let sql = "SELECT json_group_array(json_array(id, region, cents)) FROM products WHERE region LIKE ?1";
                self.sites[site]
                    .store
                    .read(|file| Ok(file.query_row(sql, [region], |row| row.get::<_, String>(0))?))
                    .unwrap()
            };
            let (share, own) = (rows(HUB, &self.region_of(till)), rows(till, "%"));
            if share != own {
                return Err(Findings::of(
                    Rule::AtLeastOnce,
                    format!("{till} has {own}, not {share}"),
                    self.notes.clone(),
                ));
            }
        }
        Ok(())
    }

    fn region_of(&self, till: usize) -> String {
        let peer = self.sites[HUB].store.endpoint(self.sites[till].name.as_ref().unwrap()).unwrap();
        peer.filter().unwrap().split('\'').nth(1).unwrap().to_owned()
    }

    fn note_regions(&mut self) {
        for till in Vec::from_iter((1..SITES).filter(|till| self.sites[*till].name.is_some())) {
            let region = self.region_of(till);
            self.sites[till].regions.insert(region);
        }
    }

    fn route(&self) {
        let mut relay = SteppedRelay::new(self.sites[HUB].store.clone(), []);
        while relay.step().unwrap() {}
    }

    fn change_row(&mut self) {
        let (id, region, cents) = (self.random.u8(..14), self.random.choice(REGIONS).unwrap(), self.notes.len());
        let sql = match self.random.u8(..10) {
            0..3 => format!("INSERT INTO products VALUES ({id}, '{region}', {cents}, 0) ON CONFLICT DO NOTHING"),
            3 => format!("REPLACE INTO products VALUES ({id}, '{region}', {cents}, 0)"),
            4..6 => format!("UPDATE products SET region = '{region}' WHERE id = {id}"),
            6..8 => format!("UPDATE products SET cents = {cents} WHERE id = {id}"),
            8 => format!("UPDATE OR REPLACE products SET id = {} WHERE id = {id}", self.random.u8(..14)),
            _ => format!("DELETE FROM products WHERE id = {id}"),
        };
        self.sites[HUB].store.write(|tx| Ok(tx.execute(&sql, [])?)).unwrap();
        self.note(sql);
    }

    fn change_unseen(&mut self) {
        self.note("the capture is suspended for three changes".to_owned());
        self.sites[HUB].store.suspend_capture("products", &operator()).unwrap();
        (0..3).for_each(|_| self.change_row());
        self.sites[HUB].store.resume_capture("products", &operator()).unwrap();
    }

    fn change_filter(&mut self, till: usize) {
        let (hq, name) = (self.sites[HUB].store.clone(), REGIONS[self.random.usize(..2)]);
        match self.sites[till].name.clone().filter(|_| self.random.bool()) {
            Some(peer) => hq.set_peer_group(&peer, Some(name), &operator()).unwrap(),
            None => hq.add_group(group(name, self.random.choice(REGIONS).unwrap(), self.random.bool())).unwrap(),
        }
        self.note_regions();
        self.note(format!("group {name} changes, or {till} moves there"));
    }

    fn prune(&mut self) {
        self.route();
        let retention = Retention::default().payloads(Duration::from_secs(1)).trust_clock();
        let pruned = self.sites[HUB].store.prune(&retention).unwrap().events;
        self.note(format!("{pruned} are pruned"));
    }

    fn exchange(&mut self, till: usize, may_fail: bool) {
        let (hq, tills) = self.sites.split_at_mut(1);
        let (hq, site) = (&mut hq[0], &mut tills[till - 1]);
        let Some(callers) = &mut site.callers else {
            let code = &self.codes[till % 2];
            join_by(&site.store, code, &Endpoint::peer("hq"), |request| Some(hq.hub.respond(request))).unwrap();
            site.name = site.store.peer("hq").unwrap().known_as;
            site.callers = Some(SteppedCaller::pair(&site.store, "hq").unwrap());
            // An image from before a join would lock the till out, or be of no till.
            (hq.image, site.image) = (None, None);
            self.note_regions();
            return self.note(format!("{till} joins"));
        };
        for caller in callers {
            let Some(request) = caller.call().unwrap() else { continue };
            let answer = (!may_fail || self.random.u8(..10) > 0).then(|| hq.hub.respond(&request));
            caller.finish(answer.filter(|_| !may_fail || self.random.u8(..10) > 0)).unwrap();
        }
        self.note(format!("{till} calls"));
    }

    /// Handles any one of the messages that may be handled, as the manual's handler does. Returns whether there was one.
    fn handle(&mut self, till: usize, has_rewinds: bool) -> Verdict<bool> {
        let (site, turn) = (&mut self.sites[till], self.random.u32(1..1000));
        let next = "SELECT position, type, body ->> '$.data.id', body ->> '$.data.region', body ->> '$.data.cents'
                    FROM sealpost_inbox WHERE status = 'pending' ORDER BY position * ?1 % 101";
        let found = site.store.read(|file| Ok(file.query_row(next, [turn], |row| row.try_into()).optional()?));
        let Some::<Message>((position, what, id, region, cents)) = found.unwrap() else { return Ok(false) };
        let sql = match (what.as_str(), id) {
            ("product.snapshot_started", _) => "UPDATE products SET is_stale = 1".to_owned(),
            ("product.snapshot_finished", _) => "DELETE FROM products WHERE is_stale".to_owned(),
            ("product.deleted", Some(id)) => format!("DELETE FROM products WHERE id = {id}"),
            (_, id) => format!(
                "REPLACE INTO products VALUES ({}, '{}', {}, 0)",
                id.unwrap(),
                region.clone().unwrap(),
                cents.unwrap()
            ),
        };
        let done = format!("{sql}; UPDATE sealpost_inbox SET status = 'done' WHERE position = {position}");
        site.store.write(|tx| Ok(tx.execute_batch(&done)?)).unwrap();
        let is_new = id.is_some_and(|id| site.had.insert(id));
        let is_foreign = region.as_ref().is_some_and(|region| !site.regions.contains(region));
        self.note(format!("{till} handles {what} {id:?} {region:?} {cents:?}"));
        if is_foreign || is_new && what == "product.deleted" && !has_rewinds {
            return Err(Findings::of(Rule::Withheld, format!("{till} has learnt of row {id:?}"), self.notes.clone()));
        }
        Ok(true)
    }

    fn take_image(&mut self, site: usize) {
        let image = self.folder.join(format!("image-{}", self.notes.len()));
        Connection::open(self.sites[site].store.path()).unwrap().execute("VACUUM INTO ?1", [image.to_str()]).unwrap();
        self.sites[site].image = Some(image);
        self.note(format!("{site} is copied"));
    }

    fn go_back(&mut self, site: usize) {
        let Some(image) = &self.sites[site].image else { return };
        let (file, is_restore) = (self.folder.join(format!("file-{}", self.notes.len())), self.random.bool());
        if is_restore {
            Store::restore(&file, image, &operator()).unwrap();
        } else {
            fs::copy(image, &file).unwrap();
        }
        self.restart(site, file);
        self.note(format!("{site} goes back; by a restore: {is_restore}"));
    }

    fn restart(&mut self, site: usize, file: PathBuf) {
        let ((store, clock), it) = (open(&file, self.now, self.random.u64(..)), &mut self.sites[site]);
        it.callers = it.name.as_ref().map(|_| SteppedCaller::pair(&store, "hq").unwrap());
        (it.hub, it.store, it.clock) = (SteppedHub::new(&store), store, clock);
        self.note(format!("{site} starts again"));
    }
}
