//! The Python and Node that `run` has set up.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A path among the tools that `run` has installed.
pub fn installed(path: &str) -> PathBuf {
    let path = repository("target/interop").join(path);
    assert!(path.exists(), "{} is missing: start these tests with tests/interop/run", path.display());
    path
}

/// The first block of code under a heading of a page, so that a test runs what the docs say.
pub fn recipe(page: &str, heading: &str) -> String {
    let page = std::fs::read_to_string(repository(page)).unwrap();
    let block = page.split_once(heading).unwrap().1.split("```").nth(1).unwrap();
    block.split_once('\n').unwrap().1.to_owned()
}

/// Runs a script, given by its path in the repository, with the packages of `requirements.txt`.
pub fn python(script: &str) -> Command {
    let mut command = Command::new(installed("python/bin/python"));
    command.arg(repository(script)).env("PYTHONPATH", repository("clients/python")).env("PATH", path_with_sealpost());
    command
}

/// `PATH`, with the binary under test first.
pub fn path_with_sealpost() -> String {
    let binaries = Path::new(env!("CARGO_BIN_EXE_sealpost")).parent().unwrap();
    format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap())
}

/// Runs a script in `folder`, which gets the Node library, better-sqlite3, Drizzle and Kysely as if it had installed them.
pub fn node_in(folder: &Path, script: &str) -> Command {
    let modules = folder.join("node_modules");
    if !modules.exists() {
        std::fs::create_dir(&modules).unwrap();
        for (name, place) in [
            ("sealpost", repository("clients/node")),
            ("better-sqlite3", installed("drivers/node_modules/better-sqlite3")),
            ("drizzle-orm", installed("node/node_modules/drizzle-orm")),
            ("kysely", installed("node/node_modules/kysely")),
        ] {
            std::os::unix::fs::symlink(place, modules.join(name)).unwrap();
        }
    }
    let mut command = Command::new("node");
    // So that Drizzle looks for its driver here, and better-sqlite3 still finds what it depends on.
    command.args(["--preserve-symlinks", script]).env("NODE_PATH", installed("drivers/node_modules"));
    command.current_dir(folder);
    command
}

/// Runs a script of `tests/interop/node`, with the packages of its `package.json`.
pub fn node(script: &str) -> Command {
    let mut command = Command::new("node");
    command.arg(installed(&format!("node/{script}")));
    command
}

/// Gives a program JSON on standard input, and reads JSON from its standard output.
#[track_caller]
pub fn ask(mut program: Command, question: &Value) -> Value {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(question.to_string().as_bytes()).and_then(|()| input.rewind()).unwrap();
    let output = program.stdin(input).output().unwrap_or_else(|error| panic!("cannot start {program:?}: {error}"));
    assert!(output.status.success(), "{program:?}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}
