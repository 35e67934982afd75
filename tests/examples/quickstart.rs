use crate::binary::{Folder, Running, SECRET};
use crate::example;

#[test]
fn the_readmes_first_program_is_the_quickstart() {
    let first = include_str!("../../README.md").split("```rust\n").nth(1).and_then(|rest| rest.split("```").next());
    assert_eq!(first, Some(include_str!("../../examples/quickstart.rs")));
}

#[test]
fn each_run_of_the_quickstart_delivers_one_signed_order() {
    let folder = Folder::empty();
    let mut listen = folder.start(&["listen", "0", "--secret", "env:SECRET", "--count", "2"]);
    let url = listen.url("listening on");
    for order in 1..=2 {
        Running::start(folder.program(example("quickstart")).arg(&url).env("ERP_SECRET", SECRET)).wait().ok();
        listen.wait_for_output(&format!(r#"order/{order} #1  {{"id":{order},"total":4200}}"#));
    }
    assert_eq!(listen.wait().ok().lines().count(), 2);
}
