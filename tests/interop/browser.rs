//! Headless Chromium, driven through ChromeDriver's WebDriver protocol.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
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
        // The one HTTPS server that it meets has a certificate that its test has just made.
        let wanted = json!({
            "goog:chromeOptions": options, "goog:loggingPrefs": { "browser": "SEVERE" }, "acceptInsecureCerts": true,
        });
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

    #[track_caller]
    pub fn lacks(&self, text: &str) {
        let shown = self.value("document.body.innerText");
        assert!(!shown.as_str().unwrap().contains(text), "{text:?} is in {shown}");
    }

    /// Opens another tab and turns to it. Returns its handle.
    pub fn new_tab(&self) -> Value {
        let handle = self.call("/window/new", json!({ "type": "tab" })).unwrap()["handle"].take();
        self.turn_to(&handle);
        handle
    }

    pub fn turn_to(&self, tab: &Value) {
        self.call("/window", json!({ "handle": tab })).unwrap();
    }

    /// A command of Chromium's DevTools protocol.
    pub fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.call("/goog/cdp/execute", json!({ "cmd": command, "params": parameters })).unwrap()
    }

    /// Asserts that the page does not scroll sideways and breaks no id or word, and that its tabs are on one line, on
    /// two phones, a tablet and a laptop. If `SCREENSHOTS` names a folder, it saves each view there.
    #[track_caller]
    pub fn fits(&self, name: &str) {
        const BROKEN: &str = r"(() => {
            const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
            while (walker.nextNode()) for (const id of walker.currentNode.data.matchAll(/[0-9a-f-]{36}|\b[A-Za-z]{2,20}\b/g)) {
                const range = new Range();
                range.setStart(walker.currentNode, id.index);
                range.setEnd(walker.currentNode, id.index + id[0].length);
                if (range.getClientRects().length > 1) broken.push(id[0]);
            }
            const tops = [...document.querySelectorAll('.top nav a')].map((tab) => tab.offsetTop);
            return new Set(tops).size > 1 ? [...broken, 'the tabs'] : broken;
        })()";
        for width in [375, 390, 768, 1280] {
            let screen = json!({ "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false });
            self.devtools("Emulation.setDeviceMetricsOverride", screen);
            if let Some(folder) = env::var_os("SCREENSHOTS") {
                let image = self.devtools("Page.captureScreenshot", json!({}));
                let path = PathBuf::from(folder).join(format!("{name}-{width}.png"));
                fs::write(path, STANDARD.decode(image["data"].as_str().unwrap()).unwrap()).unwrap();
            }
            let overflow = self.value("document.documentElement.scrollWidth - document.documentElement.clientWidth");
            assert_eq!((overflow, self.value(BROKEN)), (json!(0), json!([])), "{name} at {width} px");
        }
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
