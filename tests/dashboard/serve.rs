use serde_json::Value;
use ureq::http::Response;

use crate::binary::{Folder, SECRET, STRIPE};

const ADMIN: &str = "[admin]\nlisten = \"127.0.0.1:0\"\n";

fn get(url: &str, (header, value): (&str, &str)) -> Response<String> {
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).max_redirects(0).build();
    let response = agent.new_agent().get(url).header(header, value).call().unwrap();
    response.map(|mut body| body.read_to_string().unwrap())
}

fn bearing(url: &str, token: &str) -> Response<String> {
    get(url, ("authorization", &format!("Bearer {token}")))
}

#[test]
fn the_admin_port_has_the_dashboard_and_the_webhook_port_has_none_of_it() {
    let folder = Folder::empty();
    let tokens = "token = \"env:SECRET\"\ntokens.vic = { role = \"viewer\", token = \"file:vic\" }\n";
    folder.write("etc/shop.toml", format!("database = \"shop.db\"\n{STRIPE}{ADMIN}{tokens}"));
    folder.write("etc/vic", "0123456789abcdef\r\n");
    let mut serve = folder.start(&["serve", "--config", "etc/shop.toml"]);
    let (hooks, admin) = (serve.url("receiving webhooks"), serve.url("the dashboard is at"));

    assert!(bearing(&admin, SECRET).body().contains("admin · admin"));
    assert!(bearing(&admin, "0123456789abcdef").body().contains("vic · viewer"));
    assert!(bearing(&format!("{admin}/metrics"), SECRET).body().contains("# TYPE sealpost_"));
    let unsigned = ["/", "/metrics", "/healthz"].map(|path| get(&format!("{admin}{path}"), ("accept", "*/*")).status());
    assert_eq!(unsigned, [303, 401, 200]);
    assert_eq!(bearing(&format!("{admin}/hooks/stripe"), SECRET).status(), 404);
    for path in ["/", "/sign-in", "/events", "/metrics", "/healthz", "/refresh.js"] {
        assert_eq!(bearing(&format!("{hooks}{path}"), SECRET).status(), 404, "{path}");
    }
    let ran = serve.stop("TERM");
    assert!(ran.code == Some(0) && !ran.stderr.contains(SECRET), "{ran:?}");
}

#[test]
fn an_admin_port_without_a_good_token_is_refused_before_anything_is_changed() {
    let folder = Folder::empty();
    for (keys, cause) in [
        ("", "the dashboard has no token"),
        ("token = \"hunter2\"", "too short"),
        ("token = \"env:SEALPOST_UNSET\"", "is not set"),
        ("tokens.ann = { role = \"boss\", token = \"env:SECRET\" }", "line 4"),
        ("tokens.ann = \"hunter2\"", "line 4"),
        ("tokens = \"hunter2\"", "line 4"),
    ] {
        folder.configure(&format!("{ADMIN}{keys}"));
        assert!(!folder.run(&["serve"]).fails(2, cause).contains("hunter2"), "{keys}");
    }
    assert!(!folder.path("shop.db").exists());
}

#[test]
fn the_demo_prints_a_link_that_signs_in_to_a_shop_with_a_stuck_order() {
    let folder = Folder::empty();
    let mut demo = folder.start(&["demo", "--dashboard", "--json"]);
    let printed: Value = serde_json::from_str(&demo.wait_for_output("link")).unwrap();
    let link = printed["link"].as_str().unwrap();
    let signed_in = get(link, ("accept", "text/html"));
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let overview = get(link.split("sign-in").next().unwrap(), ("cookie", cookie)).into_body();
    assert!(overview.contains("<h1>1 event is stuck") && overview.contains("Failed attempts: "));
    demo.stop("INT").ok();
}
