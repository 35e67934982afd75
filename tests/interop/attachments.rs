//! A mail's attachments and extra headers, as Python's parser reads them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sealpost::{Endpoint, Mail};
use serde_json::{Value, json};

use crate::binary::Folder;
use crate::mail::{receipt, send};
use crate::mail_server::MailServer;

const PDF: &[u8] = b"%PDF\n\r\n.\r\n\0\xff";

fn invoice() -> Mail {
    receipt().to("ann@a.test").attach_base64("{{ data.file }}", "{{ data.pdf }}")
}

fn outcome(server: &MailServer, mail: Mail, file: &str, pdf: Value) -> String {
    send(Endpoint::mail("m", server.url("smtp"), mail), json!({ "name": "Ann", "file": file, "pdf": pdf })).1
}

#[test]
fn the_bytes_arrive_whole_and_a_name_stays_text() {
    let (server, long) = (MailServer::start(&[]), "é".repeat(100) + ".pdf");
    for (index, (given, expected)) in [
        ("invoice-42.pdf", "invoice-42.pdf"),
        ("Zoë \"M\"; x=1.pdf", "Zoë \"M\"; x=1.pdf"),
        ("a\"; filename=\"b.pdf", "a\"; filename=\"b.pdf"),
        ("../..\\etc/a.pdf", ".._.._etc_a.pdf"),
        ("a\r\nBcc: eve@x.test\r\n\r\n.pdf", "a Bcc: eve@x.test .pdf"),
        ("=?utf-8?q?x=2Eexe?=\u{202e}.pdf", "=_utf-8?q?x=2Eexe?=_.pdf"),
        (&long, &long),
    ]
    .into_iter()
    .enumerate()
    {
        let mail = if index % 2 == 0 { invoice() } else { invoice().html("<p>Hi</p>") };
        let wrapped = STANDARD.encode(PDF).replace("RgoN", "Rg\r\noN") + "\n";
        assert_eq!(outcome(&server, mail, given, wrapped.into()), "delivered 0 /");
        let mail = &server.mails()[index];
        assert_eq!(mail["files"], json!([[expected, "application/pdf", hex::encode(PDF)]]));
        assert_eq!((mail["plain"].as_str().unwrap().trim(), mail["html"].is_string()), ("Dear Ann", index % 2 == 1));
    }
}

#[test]
fn a_bad_attachment_or_size_quarantines_the_mail_and_none_goes_without_it() {
    let server = MailServer::start(&["--size", "20000"]);
    for (file, pdf, cause) in [
        ("a.pdf", json!("%PDF Ann"), "mail.attachments[0] is not base64"),
        ("a.pdf", json!({ "Ann": 1 }), "mail.attachments[0] is not base64"),
        ("a.pdf", Value::Null, "mail.attachments[0] is empty"),
        (" ", json!("AAAA"), "mail.attachments[0] has no name, or one of over 255 bytes"),
        ("a.pdf", json!("A".repeat(20_000)), "and the server takes 20000"),
    ] {
        let outcome = outcome(&server, invoice(), file, pdf);
        assert!(outcome.starts_with("quarantined 0 event") && outcome.ends_with(cause), "{outcome}");
    }
    assert_eq!(outcome(&server, invoice(), "", Value::Null), "delivered 0 /");
    assert_eq!(Vec::from_iter(server.mails().iter().map(|mail| &mail["files"])), [&json!([])]);
}

#[test]
fn a_file_is_read_when_the_endpoint_is_added() {
    let (server, folder) = (MailServer::start(&[]), Folder::empty());
    let terms = Vec::from_iter((0..2 << 20).map(|at| (at % 251) as u8));
    folder.write("terms.pdf", &terms);
    let config = |file: &str| {
        format!(
            "database = 'shop.db'\n[endpoints.m]\nurl = '{}'\n[endpoints.m.mail]\nfrom = 's@s.test'\nto = 'a@a.test'\n\
             subject = 'Hi'\ntext = 'Hello'\nattachments = [{{ name = 'terms.pdf', {file} }}]",
            server.url("smtp")
        )
    };
    folder.write("large.pdf", [&terms[..], b"x"].concat());
    folder.write("empty.pdf", "");
    for (file, cause) in [
        ("file = 'gone.pdf'", "cannot be read from"),
        ("file = 'large.pdf'", "over the limit of 2 MiB"),
        ("file = 'empty.pdf'", "is empty"),
        ("file = '{{ data.path }}'", "no event may choose a file"),
        ("file = 'terms.pdf', base64 = 'AAAA'", "exactly one of"),
        ("base64 = 'terms.pdf'", "is not base64"),
    ] {
        folder.write("sealpost.toml", config(file));
        folder.run(&["init"]).fails(2, cause);
    }
    folder.write("sealpost.toml", config("file = 'terms.pdf'"));
    folder.run(&["init"]).ok();
    let id = folder.run(&["emit", "order.paid", "{}"]).ok();
    assert!(
        folder.run(&["endpoint", "preview", "m", id.trim()]).ok().contains("attached: \"terms.pdf\", 2097152 bytes")
    );
    std::fs::remove_file(folder.path("terms.pdf")).unwrap();
    let store = sealpost::Store::open(folder.path("shop.db")).unwrap();
    let _relay = sealpost::Relay::start(&store).unwrap();
    assert!(server.wait_for(1)[0]["files"][0][2] == hex::encode(&terms));
}

#[test]
fn an_extra_header_is_one_header_whatever_the_event_holds() {
    let server = MailServer::start(&[]);
    let mail = receipt().to("ann@a.test").header("List-Unsubscribe", "<https://s.test/u/{{ data.file }}>");
    let mail = mail.header("X-Note", "{{ data.pdf }}");
    let token = "t".repeat(500);
    assert_eq!(outcome(&server, mail.clone(), &token, "é\r\nBcc: eve@x.test".into()), "delivered 0 /");
    assert_eq!(outcome(&server, mail.clone(), "7", Value::Null), "delivered 0 /");
    let [first, second] = [0, 1].map(|index| server.mails()[index]["headers"].clone());
    assert_eq!(first["list-unsubscribe"].as_str().unwrap().trim(), format!("<https://s.test/u/{token}>"));
    assert_eq!((&first["x-note"], first.get("bcc"), second.get("x-note")), (&json!("é Bcc: eve@x.test"), None, None));
    assert!(outcome(&server, mail, &token.repeat(2), Value::Null).ends_with("does not fit on a mail's line"));
    for name in ["bcc", "Content-Type", "X Y", "X\r\nBcc", ""] {
        let endpoint = Endpoint::mail("m", server.url("smtp"), invoice().header(name, "x"));
        assert!(endpoint.check().unwrap_err().to_string().contains("mail.headers has"), "{name}");
    }
}
