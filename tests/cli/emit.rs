use std::process::Stdio;

use crate::binary::Folder;

const COUNT: &str = "SELECT count(*) FROM sealpost_outbox";

#[test]
fn every_flag_reaches_the_event_and_a_key_makes_it_safe_to_repeat() {
    let folder = Folder::with("");
    let args = "emit order.paid {} --aggregate order/a/42 --version 2 --key k --delay 1h30m --correlation-id c";
    let args: Vec<_> = args.split(' ').collect();
    let id = folder.run(&args).ok();
    let row: String = folder.query(
        "SELECT concat_ws(' ', id, type, aggregate_type, aggregate_id, version, key, delay_seconds, correlation_id)
         FROM sealpost_outbox",
    );
    assert_eq!(row, format!("{} order.paid order a/42 2 k 5400.0 c", id.trim()));
    assert_eq!(folder.run(&[&args[..], &["--json"]].concat()).json()["id"], id.trim());
    assert_eq!(folder.query::<i64>(COUNT), 1);
}

#[test]
fn a_payload_is_the_same_from_an_argument_a_file_or_a_pipe() {
    let folder = Folder::with("");
    let payload = r#"{"total": 1.10, "id": 123456789012345678901234567890, "name": "Zoë"}"#;
    let saved = format!("\u{feff}{payload}\r\n\r\n");
    folder.write("my order.json", &saved);
    folder.run(&["emit", "a", payload]).ok();
    folder.run(&["emit", "a", "@my order.json"]).ok();
    folder.run(&["emit", "a", "--file", "my order.json"]).ok();
    folder.pipe(saved.as_bytes(), &["emit", "a"]).ok();
    folder.pipe(saved.as_bytes(), &["emit", "a", "-"]).ok();
    assert_eq!(folder.query::<i64>(&format!("{COUNT} WHERE payload = '{payload}'")), 5);
}

#[test]
fn a_bad_event_is_refused_by_cause_and_nothing_is_saved() {
    let folder = Folder::with("");
    folder.write("over.json", format!("\"{}\"", "x".repeat((1 << 20) - 1)));
    folder.write("latin1.json", b"\"caf\xe9\"");
    for (args, code, cause) in [
        (&["a", "{id: 42}"][..], 1, "not JSON"),
        (&["a"], 2, "there is no payload"),
        (&["a", "@over.json"], 1, "over the size limit of 1048576"),
        (&["a", "@latin1.json"], 2, "not UTF-8"),
        (&["a", "@missing.json"], 2, "cannot read missing.json"),
        (&["a", "@/dev/zero"], 2, "over the limit"),
        (&["a", r#"{"card": {"CVC": 1}}"#], 1, "\"CVC\""),
        (&["", "{}"], 1, "type is empty"),
        (&["a\r\nX-Evil: 1", "{}"], 1, "control character"),
        (&["a", "{}", "--correlation-id", "a\nb"], 1, "control character"),
        (&["a", "{}", "--aggregate", "42"], 2, "such as order/42"),
        (&["a", "{}", "--delay", "5"], 2, "not a duration"),
        (&["a", "{}", "--at", "2027-04-01 09:00"], 2, "its offset"),
        (&["a", "{}", "--at", "2027-04-01T09:00Z", "--delay", "5m"], 2, "cannot be used with"),
    ] {
        folder.run(&[&["emit"], args].concat()).fails(code, cause);
    }
    assert_eq!(folder.query::<i64>(COUNT), 0);
    folder.write("at.json", format!("\"{}\"", "x".repeat((1 << 20) - 2)));
    folder.run(&["emit", "a", "@at.json"]).ok();
}

#[test]
fn the_configs_outbox_rules_bind_later_emits() {
    let folder = Folder::with("[outbox]\npayload_limit = 20\ndenied_fields = [\"iban\"]");
    folder.run(&["emit", "a", r#"{"password": 1}"#]).ok();
    folder.run(&["emit", "a", r#"{"iban": 1}"#]).fails(1, "deny-list");
    folder.run(&["emit", "a", &"1".repeat(21)]).fails(1, "limit of 20");
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let folder = Folder::with("");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = folder.command(&["emit", "a", "{}"]).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    assert_eq!(folder.query::<i64>(COUNT), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_is_lost_to_a_full_disk_is_a_failure() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let output = Folder::empty().command(&["man"]).stdout(full).stderr(Stdio::piped()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("the output is incomplete"));
}

#[test]
fn a_time_is_the_same_however_it_is_typed() {
    let folder = Folder::with("");
    let year = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).year() + 1;
    for time in ["T09:00+01:00", " 08:00 utc", "t08:00:00z ", "T09:00:00+0100"] {
        folder.run(&["emit", "a", "{}", "--at", &format!("{year}-04-01{time}")]).ok();
    }
    assert_eq!(folder.query::<i64>(&format!("{COUNT} WHERE send_at = '{year}-04-01T08:00:00.000Z'")), 4);
}
