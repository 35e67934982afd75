//! `examples/fleet`: twenty tills from one folder, each with its own processes, on a bad network.

use std::collections::BTreeSet;
use std::fs;

use crate::bad_network::BadNetwork;
use crate::binary::{Folder, Running};
use crate::support::wait_until;
use crate::tools::{python, repository};

const TILLS: usize = 20;
const REGIONS: [&str; 2] = ["north", "south"];

struct Site {
    /// `serve`, and the program beside it.
    running: Vec<Running>,
    folder: Folder,
}

impl Site {
    fn copy_of(example: &str) -> Self {
        let folder = Folder::empty();
        for file in fs::read_dir(repository("examples/fleet").join(example)).unwrap().map(Result::unwrap) {
            let text = fs::read_to_string(file.path()).unwrap().replace(":8787", ":0");
            folder.write(file.file_name().to_str().unwrap(), text);
        }
        Self { running: Vec::new(), folder }
    }

    fn python(&self, script: &str, args: &[&str]) -> Running {
        Running::start(python(&format!("examples/fleet/{script}")).args(args).current_dir(self.folder.path(".")))
    }

    fn start_hub(&mut self, network: &BadNetwork) {
        let mut serve = self.folder.serve();
        network.state.lock().server =
            Some(serve.url("receiving webhooks").trim_start_matches("http://").parse().unwrap());
        self.running = vec![serve, self.python("hub/book.py", &[])];
    }

    fn start_till(&mut self) {
        self.running = vec![self.folder.serve(), self.python("till/till.py", &["follow"])];
    }

    fn kill(&mut self) {
        self.running.drain(..).for_each(|process| assert_eq!(process.stop("KILL").code, None));
    }

    fn execute(&self, sql: &str) {
        self.folder.connect().execute_batch(sql).unwrap();
    }

    /// Empty until its program has made the table.
    fn products(&self, region: &str) -> String {
        let sql = "SELECT json_group_array(json_array(id, region, cents)) FROM products WHERE region LIKE ?1";
        self.folder.connect().query_row(sql, [region], |row| row.get(0)).unwrap_or_default()
    }

    fn name(&self) -> String {
        self.folder.query("SELECT coalesce(known_as, '') FROM sealpost_peers")
    }
}

/// A till that is cut off often rests for up to half a minute, and there are twenty.
fn wait_for_all(what: &str, mut is_done: impl FnMut(usize) -> bool, tills: impl IntoIterator<Item = usize>) {
    for till in tills {
        wait_until(&format!("{what}, at till {till}"), || is_done(till));
    }
}

#[test]
fn each_till_ends_with_its_share_of_the_products_and_every_sale_counts_once() {
    let (network, mut hub) = (BadNetwork::start(), Site::copy_of("hub"));
    hub.execute(&fs::read_to_string(hub.folder.path("schema.sql")).unwrap());
    hub.folder.run(&["init"]).ok();
    hub.folder.run(&["capture", "add", "products", "--columns", "id,region,cents", "--as", "product"]).ok();
    let codes = REGIONS
        .map(|group| hub.folder.run(&["peer", "invite", "--group", group, "--uses", "11", "--url", &network.url]).ok());
    let mut tills = Vec::from_iter((0..TILLS).map(|_| Site::copy_of("till")));
    let mut sold = Vec::new();
    let mut sell = |till: &Site| {
        sold.push((sold.len() + 1).to_string());
        till.python("till/till.py", &["sell", sold.last().unwrap()]).wait().ok();
        sold.clone()
    };
    // They open before the hub can be reached.
    for (at, till) in tills.iter_mut().enumerate() {
        till.folder.write("join.code", &codes[at % 2]);
        till.start_till();
        sell(till);
    }
    hub.start_hub(&network);
    network.state.lock().is_faulty = true;
    let has_its_share = |hub: &Site, till: &Site| {
        let sql =
            "SELECT group_name FROM sealpost_members JOIN sealpost_endpoints ON number = endpoint WHERE name = ?1";
        let group = hub.folder.connect().query_row(sql, [till.name()], |row| row.get::<_, String>(0));
        group.is_ok_and(|group| till.products("%") == hub.products(&group))
    };
    let booked =
        |hub: &Site| hub.folder.query::<String>("SELECT coalesce(group_concat(cents ORDER BY cents), '') FROM sales");
    wait_for_all("it has its products", |at| has_its_share(&hub, &tills[at]), 0..TILLS);
    assert_eq!(BTreeSet::from_iter(tills.iter().map(Site::name)).len(), TILLS);
    wait_until("the first sales are booked", || booked(&hub).split(',').count() == TILLS);

    let (off, moved, stolen) = (0, 1, TILLS - 1);
    tills[off].folder.run(&["backup", "image.db"]).ok();
    hub.execute(
        "UPDATE products SET region = 'south', cents = 1 WHERE id = 1; INSERT INTO products VALUES (5, 'north', 9)",
    );
    wait_for_all("the product has changed region", |at| has_its_share(&hub, &tills[at]), 0..TILLS);
    // It is reflashed while it is off, and the hub prunes what it has thereby lost.
    tills[off].kill();
    tills[off].folder.run(&["restore", "image.db", "--yes"]).ok();
    let config = fs::read_to_string(hub.folder.path("sealpost.toml")).unwrap();
    hub.folder.write("sealpost.toml", config + "[retention]\npayloads = '1s'\n");
    hub.folder.run(&["init"]).ok();
    wait_until("the hub has pruned", || {
        hub.folder.run(&["prune", "--trust-clock", "--yes"]).ok();
        hub.folder.query("SELECT count(*) < 3 FROM sealpost_events WHERE type LIKE 'product.%'")
    });
    hub.folder.run(&["backup", "backup.db"]).ok();

    hub.folder.run(&["peer", "set", &tills[moved].name(), "--group", "north"]).ok();
    let removal = hub.folder.run(&["peer", "remove", &tills[stolen].name(), "--stolen"]).ok();
    assert!(removal.contains(&tills[3].name()), "{removal}");
    hub.execute("DELETE FROM products WHERE id = 2; INSERT INTO products VALUES (6, 'south', 7)");
    let sold = tills[moved..stolen].iter().map(sell).last().unwrap().join(",");
    wait_for_all("it has the changes", |at| has_its_share(&hub, &tills[at]), moved..stolen);
    network.state.lock().server = None;
    hub.kill();
    hub.folder.run(&["restore", "backup.db", "--yes"]).ok();
    hub.execute("UPDATE products SET cents = 2 WHERE id = 3");
    hub.start_hub(&network);
    tills[off].start_till();

    wait_for_all("it has the restored hub's products", |at| has_its_share(&hub, &tills[at]), off..stolen);
    wait_until("every sale is booked", || booked(&hub).len() >= sold.len());
    assert_eq!((booked(&hub), tills[moved].products("south")), (sold, "[]".to_owned()));
    assert!(!tills[stolen].products("%").contains("[3,\"south\",2]"));
    assert!(!network.state.lock().cuts.contains(&0));
    network.state.lock().is_faulty = false;
    Folder::empty().run(&["peer", "join", &codes[stolen % 2]]).fails(2, "has been closed");
}
