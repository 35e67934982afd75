use std::io::Write;

use crate::binary::{Folder, Running, SECRET, erp};
use crate::tools::python;

#[test]
fn the_official_package_verifies_what_python_commits_and_what_it_signs_is_accepted_once() {
    let folder = Folder::empty();
    let (input, mut tell) = std::io::pipe().unwrap();
    let mut script = python("tests/interop/beside_serve.py");
    let mut program = Running::start(script.current_dir(folder.path("")).env("SECRET", SECRET).stdin(input));

    let inbox = "[server]\nlisten = \"127.0.0.1:0\"\n[sources.erp]\nprovider = \"standard\"\nsecret = \"env:SECRET\"";
    folder.configure(&(erp(&program.wait_for_output("http://")) + inbox));
    let mut serve = folder.serve();
    writeln!(tell, "{}/hooks/erp", serve.url("receiving webhooks")).unwrap();

    assert!(program.wait().ok().ends_with("verified 45\n"));
    let rows: String = folder.query("SELECT group_concat(concat_ws(' ', id, type, duplicates)) FROM sealpost_inbox");
    assert_eq!(rows, "msg_1 stock.low 1");
}
