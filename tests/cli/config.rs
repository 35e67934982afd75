use std::fs;

use crate::binary::{Folder, SECRET};

const ENDPOINT: &str = "[endpoints.erp]\nurl = \"http://127.0.0.1:9/hooks\"\n";

#[test]
fn an_unknown_key_is_named_with_its_line_in_every_section() {
    let folder = Folder::empty();
    for (sections, line) in [
        ("colour = 1".to_owned(), 2),
        ("[colour]".to_owned(), 2),
        ("[server]\nlisten = \"127.0.0.1:0\"\n\ncolour = 1".to_owned(), 5),
        ("[outbox]\ncolour = 1".to_owned(), 3),
        (format!("{ENDPOINT}colour = 1"), 4),
        ("[sources.s]\nprovider = \"stripe\"\ncolour = 1".to_owned(), 4),
    ] {
        folder.configure(&sections);
        folder.run(&["init"]).fails(2, &format!("sealpost.toml, line {line}: unknown key `colour`"));
    }
    assert!(!folder.path("shop.db").exists());
}

#[test]
fn no_error_shows_a_secret() {
    let folder = Folder::empty();
    for line in [
        "secret = hunter2",
        "secret = \"hunter2",
        "secret = “hunter2”",
        "secret = [\"hunter2\", 2]",
        "secret = \"hunter2\" \"hunter2\"",
        "secret = { hunter2 = 1 }",
        "secrte = \"hunter2\"",
        "url = \"hunter2\"",
        "hunter2",
        "hunter2=",
        "auth = \"hunter2\"",
        "auth = { basic = \"ann:hunter2\" }",
        "headers = \"X-Key: hunter2\"",
        "headers = [\"X-Key: hunter2\"]",
        "tls = \"hunter2, expected nothing\"",
    ] {
        folder.configure(&format!("{ENDPOINT}{line}"));
        let error = folder.run(&["init"]).fails(2, "sealpost.toml, line 4: ");
        assert!(!error.contains("hunter2"), "{line}: {error}");
    }
}

#[test]
fn slips_of_the_keyboard_get_their_own_advice() {
    let folder = Folder::empty();
    for (text, advice) in [
        (&b"database = \"C:\\shop\\shop.db\""[..], "single quotes"),
        ("database = “shop.db”".as_bytes(), "curly quotes"),
        ("database\u{a0}= \"shop.db\"".as_bytes(), "no-break space"),
        (b"database = \"shop.db\"\n# caf\xe9", "line 2: the text is not UTF-8"),
        (b"database = \"\"", "does not name a file"),
        (b"database = \"shop.db\"\r[outbox]\r", "line ends"),
        (b"```toml\ndatabase = \"shop.db\"\n```", "backticks"),
        (b"database = \"shop.db\"\n[outbox]\npayload_limit = \"9\"", "line 3: payload_limit: expected a whole number"),
        (b"database = \"shop.db\"\n[outbox]\ndenied_fields = \"iban\"", "expected a list"),
        (b"", "`database` is missing"),
    ] {
        folder.write("sealpost.toml", text);
        folder.run(&["init"]).fails(2, advice);
    }
}

#[test]
fn a_config_saved_on_windows_works_and_its_paths_count_from_its_folder() {
    let folder = Folder::empty();
    let config =
        format!("\u{feff}database = \"my data.db\"\n{ENDPOINT}secret = \"file:my key\"\ntimeout = \"5 Sec\"\n")
            + "[sources.pay]\nprovider = \"STRIPE\"\nsecret = \"file:my key\"\n";
    folder.write("etc/shop.toml", config.replace('\n', "\r\n"));
    folder.write("etc/my key", format!("{SECRET}\r\n"));
    folder.run(&["init", "--config", "etc/shop.toml"]).ok();
    assert!(folder.path("etc/my data.db").exists());
}

#[test]
fn the_examples_in_a_new_config_work_once_uncommented() {
    let folder = Folder::empty();
    folder.run(&["init"]).ok();
    let written = fs::read_to_string(folder.path("sealpost.toml")).unwrap();
    let (start, examples) = written.split_once("\n##").unwrap();
    let config = format!("{start}\n##{}", examples.replace("\n# ", "\n"));
    assert!(config.contains("\n[endpoints.erp]\n"));
    let uses_one_variable = |line: &str| match line.split_once("= \"env:") {
        Some((key, _)) => format!("{key}= \"env:SECRET\"\n"),
        None => format!("{line}\n"),
    };
    folder.write("contracts/order.paid.1.json", r#"{"properties": {"email": {}}}"#);
    folder.write("join.code", Folder::with("").run(&["peer", "invite", "till", "--url", "https://hq.example"]).ok());
    folder.write("sealpost.toml", config.lines().map(uses_one_variable).collect::<String>());
    folder.run(&["init"]).ok();
}

#[test]
fn db_needs_no_config_and_is_not_stopped_by_a_broken_one() {
    let folder = Folder::with("");
    fs::remove_file(folder.path("sealpost.toml")).unwrap();
    folder.run(&["emit", "a", "1"]).fails(2, "there is no config at sealpost.toml");
    folder.run(&["emit", "a", "1", "--db", "shop.db"]).ok();
    folder.configure("broken");
    folder.run(&["--db", "shop.db", "emit", "a", "1"]).ok();
    folder.run(&["emit", "a", "1", "--db", "shpo.db"]).fails(1, "shpo.db");
    assert!(!folder.path("shpo.db").exists());
}
