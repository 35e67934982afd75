use std::fs;
use std::os::unix::process::ExitStatusExt;

use crate::binary::{Folder, Running};

pub const SERVER: &str = "[server]\nlisten = \"127.0.0.1:0\"\n";

/// Another folder, with this one's config and a backup of its file.
pub fn copy_of(shop: &Folder) -> Folder {
    let copy = beside(shop);
    shop.run(&["backup", copy.path("shop.db").to_str().unwrap()]).ok();
    copy
}

/// Another folder, with this one's config.
pub fn beside(shop: &Folder) -> Folder {
    let other = Folder::empty();
    fs::copy(shop.path("sealpost.toml"), other.path("sealpost.toml")).unwrap();
    other
}

/// A shop whose file has a note of its place.
pub fn served(sections: &str) -> Folder {
    let shop = Folder::with(sections);
    shop.serve().stop("TERM").ok();
    shop
}

pub fn role(shop: &Folder) -> String {
    shop.run(&["status", "--json"]).json()["role"].as_str().unwrap().to_owned()
}

pub fn emit(shop: &Folder, event_type: &str, order: &str) -> String {
    let emitted = shop.run(&["emit", event_type, "{}", "--aggregate", &format!("order/{order}"), "--json"]).json();
    emitted["id"].as_str().unwrap().to_owned()
}

pub fn count(shop: &Folder, rows: &str) -> i64 {
    shop.query(&format!("SELECT count(*) FROM {rows}"))
}

pub fn origin(shop: &Folder) -> String {
    shop.query("SELECT id FROM sealpost_origin_ids ORDER BY number DESC")
}

/// Serves a hub on the port that it had before, or else on a free one, which its config then keeps.
pub fn serve_hub(hub: &Folder) -> (Running, String) {
    let mut serve = hub.serve();
    let url = serve.url("receiving webhooks");
    let config = fs::read_to_string(hub.path("sealpost.toml")).unwrap();
    hub.write("sealpost.toml", config.replacen("127.0.0.1:0", &url["http://".len()..], 1));
    (serve, url)
}

/// Makes `till` a box of the running hub, to which it sends everything.
pub fn join(hub: &Folder, url: &str, name: &str, till: &Folder) {
    let code = hub.run(&["peer", "invite", name, "--url", url, "--send", "price.*"]).ok();
    till.run(&["peer", "join", &code, "--as", "hq", "--send", "sale.*"]).ok();
}

/// Kills the command at its first pass of `point`, then in a new shop at its second, and so on until it gets through.
pub fn at_every_step(shop: impl Fn() -> Folder, point: &str, args: &[&str], mut check: impl FnMut(&Folder)) {
    for passes in 0.. {
        let folder = shop();
        let output = folder.command(args).env("SEALPOST_KILL_AT", format!("{point}:{passes}")).output().unwrap();
        if output.status.success() {
            return assert!(passes > 0, "{args:?} never passes {point}");
        }
        assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{output:?}");
        assert_eq!(folder.query::<String>("PRAGMA integrity_check"), "ok");
        check(&folder);
    }
}
