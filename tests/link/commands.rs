//! `sealpost peer`, beside running `serve`s.

use crate::binary::{Folder, STRIPE};
use crate::support::{Receiver, wait_until};

const SERVER: &str = "[server]\nlisten = \"127.0.0.1:0\"\n";

fn has_message(folder: &Folder, source: &str, event_type: &str) -> bool {
    folder
        .query(&format!("SELECT count(*) = 1 FROM sealpost_inbox WHERE source = '{source}' AND type = '{event_type}'"))
}

#[test]
fn two_commands_link_two_running_files() {
    let (hub, till) = (Folder::with(SERVER), Folder::with(""));
    let (mut hub_serve, till_serve) = (hub.serve(), till.serve());
    let url = hub_serve.url("receiving webhooks");
    hub.run(&["peer", "invite", "till-07"]).fails(2, "public_url");
    let invited = hub.run(&["peer", "invite", "till-07", "--send", "price.*", "--url", &url, "--json"]);
    assert!(invited.stderr.contains("anyone can read"), "{invited:?}");
    let code = invited.json()["code"].as_str().unwrap().to_owned();
    hub.run(&["emit", "price.changed", "{}"]).ok();
    assert!(hub.run(&["endpoint", "test", "till-07"]).stdout.contains("it has not joined"));

    till.run(&["peer", "join", &code, "--as", "hq", "--forward", "nowhere"]).fails(1, "there is no endpoint");
    let joined =
        till.pipe(format!("{code}\r\n").as_bytes(), &["peer", "join", "-", "--as", "hq", "--send", "sale.*"]).ok();
    assert!(joined.contains("as till-07"), "{joined}");
    Folder::empty().run(&["peer", "join", &code]).fails(2, "has been used");
    till.run(&["emit", "sale.made", "{}"]).ok();
    wait_until("both arrive", || {
        has_message(&hub, "till-07", "sale.made") && has_message(&till, "hq", "price.changed")
    });
    assert!(till.run(&["endpoint", "test", "hq"]).ok().contains("accepted the key"));
    assert!(hub.run(&["peer", "list"]).ok().lines().nth(1).unwrap().starts_with("till-07  ok"));

    assert!(hub.run(&["peer", "set", "till-07", "--send", "menu.*, note"]).ok().contains("menu.*, note"));
    let new_code = hub.run(&["peer", "rekey", "till-07", "--url", &url]).ok();
    hub.run(&["emit", "menu.changed", "{}"]).ok();
    till.run(&["emit", "sale.voided", "{}"]).ok();
    till.run(&["peer", "join", &new_code, "--as", "hq"]).ok();
    wait_until("both arrive", || {
        has_message(&hub, "till-07", "sale.voided") && has_message(&till, "hq", "menu.changed")
    });

    hub.run(&["backup", "backup.db"]).ok();
    let words = hub.run(&["restore", "backup.db", "--db", "other.db", "--yes"]).ok();
    assert!(words.contains("peers that are let in: till-07") && words.contains("codes that were used"), "{words}");
    hub.run(&["peer", "remove", "till-07", "--cancel-backlog", "--yes"]).ok();
    wait_until("the till says why", || till.run(&["peer", "list"]).ok().contains("the peer was removed"));
    for ran in [hub_serve.stop("TERM"), till_serve.stop("TERM")] {
        assert!(
            ran.code == Some(0) && !ran.stderr.contains("cut off") && !ran.stderr.contains("sealpost1_"),
            "{ran:#?}"
        );
    }
}

#[test]
fn a_peer_takes_its_settings_from_the_config_or_a_command_and_keeps_its_backlog() {
    let hub = Folder::empty();
    let forward = "[sources.stripe]\nprovider = \"stripe\"\nsecret = \"env:SECRET\"\nforward = \"laptop\"\n";
    hub.configure(&format!("{forward}[endpoints.laptop]\npeer = true\ntypes = [\"price.*\"]\n"));
    assert!(hub.run(&["init"]).stderr.contains("there is no peer laptop"));
    hub.run(&["peer", "invite", "stripe", "--url", "https://hq.example"]).fails(2, "has the name");
    hub.run(&["peer", "invite", "laptop", "--url", "https://hq.example"]).ok();
    hub.run(&["init"]).ok();
    hub.run(&["emit", "price.changed", "{}"]).ok();
    hub.run(&["endpoint", "add", "laptop", "--peer", "--types", "menu.*", "--when", "data.n > 1"]).ok();
    let peer = &hub.run(&["peer", "list", "--json"]).json()[0];
    assert!(peer["types"][0] == "menu.*" && peer["outgoing"]["pending"] == 1 && peer["state"] == "invited", "{peer}");
}

#[test]
fn a_hub_that_is_killed_before_it_acknowledges_has_the_sale_once() {
    let (hub, till, app) = (Folder::with(SERVER), Folder::empty(), Receiver::ok());
    let mut dying = hub.command(&["serve"]);
    let mut dying = crate::binary::Running::start(dying.env("SEALPOST_KILL_AT", "BeforeAcknowledgingPeer"));
    let url = dying.url("receiving webhooks");
    hub.configure(&format!("[server]\nlisten = \"{}\"\n", url.trim_start_matches("http://")));
    let code = hub.run(&["peer", "invite", "till-07", "--send", "*"]).ok();
    till.configure(&format!("[endpoints.app]\nurl = \"{}\"\nunsigned = true\ntypes = [\"none\"]\n", app.url("/")));
    till.run(&["peer", "join", &code, "--as", "hq", "--send", "sale.*", "--forward", "app"]).ok();
    till.run(&["emit", "sale.made", "{}"]).ok();
    let _till_serve = till.serve();
    assert_eq!(dying.wait().code, None);
    assert!(has_message(&hub, "till-07", "sale.made"));

    let _hub_serve = hub.serve();
    hub.run(&["emit", "price.changed", "{\"cents\":250}"]).ok();
    assert_eq!(app.wait_for(1)[0].json()["data"]["cents"], 250);
    let sql = "SELECT state = 'delivered' FROM sealpost_outcomes WHERE type = 'sale.made'";
    wait_until("the till has its answer", || till.query(sql));
    assert!(has_message(&hub, "till-07", "sale.made"));
}

#[test]
fn erasing_a_message_on_a_box_takes_its_forwarded_copy() {
    let (hub, laptop, app) = (Folder::with(SERVER), Folder::empty(), Receiver::ok());
    hub.run(&["peer", "invite", "laptop", "--url", "https://hq.example"]).ok();
    hub.configure(&format!("{STRIPE}forward = \"laptop\""));
    let mut hub_serve = hub.serve();
    let url = hub_serve.url("receiving webhooks");
    let code = hub.run(&["peer", "invite", "laptop", "--url", &url]).ok();
    laptop.configure(&format!("[endpoints.app]\nurl = \"{}\"\nunsigned = true\ntypes = [\"none\"]\n", app.url("/")));
    laptop.run(&["peer", "join", &code, "--as", "hq", "--forward", "app"]).ok();
    let laptop_serve = laptop.serve();
    for name in ["Kestrel", "Other"] {
        hub.write("paid.json", format!(r#"{{"id":"evt_{}","type":"paid","name":"{name}"}}"#, name.len()));
        hub.run(&["inbox", "send", "stripe", "paid.json", "--to", &format!("{url}/hooks/stripe")]).ok();
    }
    wait_until("both are forwarded", || laptop.query("SELECT count(dispatched_at) = 2 FROM sealpost_outbox"));
    laptop_serve.stop("TERM").ok();

    let message: String = laptop.query("SELECT 'hq/' || id FROM sealpost_inbox WHERE body LIKE '%Kestrel%'");
    let erased = laptop.run(&["erase", "--message", &message, "--yes", "--json"]).json();
    assert!(erased["events"] == 1 && erased["messages"] == 1, "{erased}");
    let bytes = String::from_utf8_lossy(&std::fs::read(laptop.path("shop.db")).unwrap()).into_owned();
    assert!(!bytes.contains("Kestrel") && bytes.contains("Other"));
}

#[test]
fn a_fleet_is_run_from_the_hubs_command_line() {
    let groups = "[groups.north]\nsend = ['price.*']\naccept = ['sale.*']\n[groups.south]\nwhen = 'data.n > 1'\n";
    let hub = Folder::with(&format!("{SERVER}{groups}"));
    let mut hub_serve = hub.serve();
    let invite = ["peer", "invite", "--group", "north", "--uses", "3", "--url", &hub_serve.url("receiving webhooks")];
    let code = hub.run(&invite).ok();
    let tills = [(); 2].map(|()| {
        let till = Folder::empty();
        till.write("join.code", &code);
        till.configure(
            "[hub]\njoin = 'file:join.code'\nname = 'hq'\n[endpoints.printer]\nlocal = true\nwhen = 'data.total > 0'\n",
        );
        till.run(&["init"]).ok();
        (till.run(&["emit", "sale.made", "{}"]).ok().trim().to_owned(), till.serve(), till)
    });
    wait_until("both sales arrive", || ["north-1", "north-2"].iter().all(|name| has_message(&hub, name, "sale.made")));
    let (sale, _, till) = &tills[0];
    let name = till.run(&["peer", "list", "--json"]).json()[0]["known_as"].as_str().unwrap().to_owned();
    wait_until("the hub sees it", || hub.run(&["quarantine", "list", "--peer", &name]).ok().contains(sale));
    assert!(hub.run(&["inbox", "list", "--peer", &name]).stderr.contains("it also has 1 event"));
    hub.run(&["inbox", "skip", sale, "--peer", &name]).fails(1, "has not listed");
    assert!(hub.run(&["quarantine", "skip", sale, "--peer", &name, "--yes"]).ok().starts_with("asked"));
    wait_until("it is skipped", || till.query("SELECT count(*) FROM sealpost_outcomes WHERE state = 'skipped'"));

    hub.run(&["peer", "set", "north-1", "--send", "*"]).fails(2, "--no-group");
    hub.run(&["peer", "set", "north-1", "--group", "west"]).fails(1, "there is no group");
    assert!(hub.run(&["peer", "set", "north-1", "--group", "south"]).ok().contains("north-1 may send nothing"));
    assert!(hub.run(&["peer", "list"]).ok().contains("a code lets 1 more box join north"));
    hub.run(&["peer", "remove", "north-1"]).fails(2, "--stolen");
    assert!(hub.run(&["peer", "remove", "north-1", "--stolen"]).ok().contains("are yours: north-2"));
    Folder::empty().run(&["peer", "join", &code]).fails(2, "has been closed");
    hub.run(&invite).ok();
    assert_eq!(hub.run(&["peer", "close", "north"]).ok(), "closed 1 code of north\n");

    hub.configure("[groups.south]\naccept = ['sale.*']\n");
    let changed = hub.run(&["init"]);
    assert!(changed.stdout.contains("changed group south: accept"), "{changed:?}");
    assert!(
        changed.stderr.contains("group south keeps its when") && changed.stderr.contains("north is not in the config")
    );
}
