//! The commands of the manual's first page, and the recipes, as they are written.

use std::fs;
use std::net::TcpListener;

use crate::binary::{Folder, Running, SECRET};
use crate::tools::{installed, path_with_sealpost, repository};

const START: &str = "trap 'kill $(jobs -p)' EXIT
await() { until grep -qs $1 $2; do [ $SECONDS -lt 100 ]; sleep 0.05; done; }";

/// The page's blocks of code in one language.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let page = fs::read_to_string(repository(page)).unwrap();
    page.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

#[test]
fn getting_started_ends_with_both_events_at_the_warehouse() {
    let mut script = blocks("docs/getting-started.md", "sh").concat().replace("listen &", "listen 9000 >heard &");
    for (port, free) in ["9000", "8787", "8788"].map(|port| (port, TcpListener::bind("127.0.0.1:0").unwrap())) {
        script = script.replace(port, &free.local_addr().unwrap().port().to_string());
    }
    // A person waits for the log before typing on, and for the warehouse before looking.
    let script = script
        .replace("sealpost serve &", "sealpost serve 2>log & await ready log;")
        .replace("sealpost status", "await order.paid heard; sealpost status");
    let folder = Folder::empty();
    let mut bash = folder.program("bash");
    bash.env("PATH", format!("{}:{}", path_with_sealpost(), installed("sqlite-3.37/bin").display()));
    let said = Running::start(bash.args(["-ec", &format!("{START}\n{script}")])).wait().ok();
    assert!(["order/42", "stored", "duplicate"].iter().all(|word| said.contains(word)), "{said}");
    assert!(fs::read_to_string(folder.path("heard")).unwrap().contains("order.created"));
    assert_eq!(folder.query::<i64>("SELECT paid FROM orders"), 1);
}

/// `no_glue.rs` and `real_apis.rs` run them against stand-ins.
#[test]
fn each_recipes_config_is_taken_and_its_sql_runs() {
    let folder = Folder::empty();
    folder.write("receipt.txt", "Thank you");
    folder.write("stock.json", fs::read(repository("examples/real_apis/stock.json")).unwrap());
    let (configs, statements) = (blocks("docs/recipes.md", "toml"), blocks("docs/recipes.md", "sql"));
    assert!(configs.len() > 8 && statements.len() > 2);
    folder.configure(&format!("[server]\nlisten = '127.0.0.1:0'\n{}", configs.concat()));
    let mut init = folder.command(&["init"]);
    for name in configs.concat().split("\"env:").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        init.env(name, if name == "SMTP_URL" { "smtp://127.0.0.1:1" } else { SECRET });
    }
    Running::start(&mut init).wait().ok();
    folder.connect().execute_batch(&statements.concat()).unwrap();
    assert_eq!(folder.query::<String>("SELECT group_concat(type) FROM sealpost_outbox"), "label.wanted,cart.expired");
    assert_eq!(folder.query::<String>("SELECT key FROM sealpost_cancel"), "cart-7");
}
