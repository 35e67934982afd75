//! Input: a config file, in which `$` stands for a secret.

use std::fs;

use crate::config::Config;

#[cfg(test)]
#[path = "mutate.rs"]
mod mutate;

const SECRET: &str = "Hunter2Hunter2";

/// A file saved on Windows reads as the plain one does. A refusal names a line that exists, and shows no secret.
pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input).replace(['\r', '\u{feff}'], "");
    // Anywhere else it would be a name or a key, which a message does quote.
    let text = text.replace("\nsecret = \"$\"\n", &format!("\nsecret = \"{SECRET}\"\n"));
    let plain = read(&text);
    let windows = read(&format!("\u{feff}{}", text.replace('\n', "\r\n")));
    // A text of several lines keeps its line ends.
    if !text.contains("\"\"\"") && !text.contains("'''") {
        assert_eq!(plain.as_ref().ok(), windows.as_ref().ok());
        assert!(!plain.as_ref().unwrap_or_else(|refusal| refusal).contains(SECRET), "{plain:?}");
    }
    if let Err(refusal) = plain
        && let Some((_, rest)) = refusal.split_once("sealpost.toml, line ")
    {
        let line: usize = rest.split(':').next().unwrap().parse().unwrap();
        assert!((1..=text.split('\n').count()).contains(&line), "{refusal}");
    }
}

fn read(text: &str) -> Result<String, String> {
    thread_local!(static FOLDER: tempfile::TempDir = tempfile::tempdir().unwrap());
    let path = FOLDER.with(|folder| folder.path().join("sealpost.toml"));
    fs::write(&path, text).unwrap();
    match Config::read(&path) {
        Ok(config) => Ok(format!("{:?}", (config.database, config.endpoints, config.sources))),
        Err(refusal) => Err(format!("{refusal:?}")),
    }
}

#[test]
fn a_config_is_read_or_refused_by_line_without_showing_a_secret() {
    mutate::samples("config", 1000, check);
}
