use std::fs;

use crate::binary::Folder;

#[test]
fn bash_completes_commands() {
    let folder = Folder::empty();
    folder.write("completions", folder.run(&["completions", "bash"]).ok());
    let script =
        "source completions; COMP_WORDS=(sealpost em); COMP_CWORD=1; _sealpost sealpost em sealpost; echo $COMPREPLY";
    assert_eq!(folder.program("bash").args(["-c", script]).output().unwrap().stdout, b"emit\n");
}

#[test]
fn there_is_a_manual_page_for_each_command() {
    let folder = Folder::empty();
    assert!(folder.run(&["man"]).ok().contains(".TH sealpost 1"));
    folder.run(&["man", "man1"]).ok();
    assert!(fs::read_to_string(folder.path("man1/sealpost-inbox-send.1")).unwrap().contains("no tunnel"));
}
