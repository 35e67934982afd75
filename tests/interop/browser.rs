//! Headless Chromium, driven through ChromeDriver's WebDriver protocol.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::binary::Running;
use crate::support::wait_for;

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

const QUIET: [&str; 7] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];

pub struct Browser {
    agent: ureq::Agent,
    session: String,
    _driver: Running,
    _profile: TempDir,
}

impl Browser {
    pub fn with_scripts() -> Self {
        Self::start(json!({}))
    }

    pub fn without_scripts() -> Self {
        Self::start(json!({ "profile.managed_default_content_settings.javascript": 2 }))
    }

    fn start(preferences: Value) -> Self {
        let mut driver = Running::start(Command::new("chromedriver").arg("--port=0"));
        let ready = driver.wait_for_output("started successfully on port");
        let port = ready.trim_end_matches('.').rsplit(' ').next().unwrap().to_owned();
        let profile = TempDir::new().unwrap();
        let mut flags = QUIET.map(String::from).to_vec();
        flags.push(format!("--user-data-dir={}", profile.path().display()));
        // Chromium does not start as root with its sandbox.
        if std::os::unix::fs::MetadataExt::uid(&fs::metadata(profile.path()).unwrap()) == 0 {
            flags.push("--no-sandbox".into());
        }
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let session = format!("http://127.0.0.1:{port}/session");
        let mut browser = Self { agent, session, _driver: driver, _profile: profile };
        let options = json!({ "binary": chromium(), "args": flags, "prefs": preferences });
        let wanted = json!({ "goog:chromeOptions": options, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let started = browser.call("", json!({ "capabilities": { "alwaysMatch": wanted } })).unwrap();
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    fn call(&self, command: &str, body: Value) -> Result<Value, Value> {
        let mut response = self.agent.post(format!("{}{command}", self.session)).send(body.to_string()).unwrap();
        let mut answer: Value = serde_json::from_str(&response.body_mut().read_to_string().unwrap()).unwrap();
        if response.status().is_success() { Ok(answer["value"].take()) } else { Err(answer) }
    }

    pub fn open(&self, url: &str) {
        self.call("/url", json!({ "url": url })).unwrap();
    }

    /// The value of an expression in the page. The driver can ask even where the page's own scripts are off.
    pub fn value(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] })).unwrap()
    }

    /// Waits for the first element that matches.
    #[track_caller]
    pub fn find(&self, xpath: &str) -> String {
        let found = wait_for(&format!("the page has {xpath}"), || {
            self.call("/element", json!({ "using": "xpath", "value": xpath })).ok()
        });
        found.as_object().unwrap().values().next().unwrap().as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn wait_for_text(&self, text: &str) {
        self.find(&format!("//body[contains(normalize-space(), '{text}')]"));
    }

    /// Clicks the link or button with these words.
    #[track_caller]
    pub fn press(&self, words: &str) {
        let element = self.find(&format!("(//a | //button)[normalize-space() = '{words}']"));
        self.call(&format!("/element/{element}/click"), json!({})).unwrap();
    }

    /// Replaces what is in a field, key by key.
    #[track_caller]
    pub fn fill(&self, field: &str, keys: &str) {
        let element = self.find(&format!("//main//*[@name = '{field}']"));
        self.call(&format!("/element/{element}/clear"), json!({})).unwrap();
        self.call(&format!("/element/{element}/value"), json!({ "text": keys })).unwrap();
    }

    /// Script errors, and all that the content security policy has blocked.
    pub fn complaints(&self) -> Vec<Value> {
        let log = self.call("/se/log", json!({ "type": "browser" })).unwrap();
        log.as_array().unwrap().iter().filter(|entry| entry["source"] != "network").cloned().collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.agent.delete(&self.session).call().ok();
    }
}

fn chromium() -> PathBuf {
    let path = env::var_os("PATH").unwrap();
    let mut places = env::split_paths(&path).map(|folder| folder.join("chromium"));
    places.find(|place| place.is_file()).expect("chromium is not on the PATH")
}
