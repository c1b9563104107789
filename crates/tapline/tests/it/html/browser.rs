//! Headless Chromium, driven through its DevTools protocol over a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testkit::Scratch;

/// Only there to end a hang.
const PATIENCE: Duration = Duration::from_secs(120);

/// The browser wants its pipes as descriptors 3 and 4. As root it starts only without its sandbox.
const START: &str = r#"[ "$(id -u)" = 0 ] && set -- "$@" --no-sandbox
exec chromium --headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run --window-size=1280,900 \
    --disable-background-networking --disable-component-update --disable-sync "$@" 3<&0 4>&1 </dev/null >&2"#;

/// For the expressions of tests.
const HELPERS: &str = r#"
    window.all = (selector) => [...document.querySelectorAll(selector)].filter((element) => element.checkVisibility());
    window.texts = (selector) => all(selector).map((element) => element.innerText.replace(/\s+/g, " ").trim());
    window.cursor = () => texts(".row[aria-selected=true]")[0];
"#;

pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    session: Option<String>,
    calls: u64,
    page: String,
    _profile: Scratch,
}

impl Browser {
    pub fn start() -> Browser {
        let profile = Scratch::new();
        let mut process = Command::new("sh")
            .args(["-c", START, "sh", &format!("--user-data-dir={}", profile.path().display())])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(profile.join("errors.txt")).unwrap())
            .spawn()
            .unwrap();
        let (sender, messages) = mpsc::channel();
        let replies = BufReader::new(process.stdout.take().unwrap()).split(0).map_while(Result::ok);
        thread::spawn(move || {
            replies.map(|reply| serde_json::from_slice(&reply).unwrap()).try_for_each(|reply| sender.send(reply))
        });

        let mut browser =
            Browser { process, messages, session: None, calls: 0, page: String::new(), _profile: profile };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached = browser.call("Target.attachToTarget", json!({ "targetId": tab["targetId"], "flatten": true }));
        browser.session = attached["sessionId"].as_str().map(Into::into);
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Page.addScriptToEvaluateOnNewDocument", json!({ "source": HELPERS }));
        browser
    }

    #[track_caller]
    pub fn open(&mut self, path: &Path) {
        self.page = format!("file://{}", path.display());
        self.call("Page.navigate", json!({ "url": self.page }));
        self.expect(&format!("location.href === {:?} && document.readyState", self.page), "complete");
    }

    /// Waits for a JavaScript expression to have this value, since a page answers a key or a click a little later.
    #[track_caller]
    pub fn expect(&mut self, expression: &str, expected: impl Into<Value>) {
        let (expected, start) = (expected.into(), Instant::now());
        loop {
            let outcome = self.call("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true }));
            if outcome["result"]["value"] == expected {
                return;
            }
            assert!(start.elapsed() < PATIENCE / 4, "{expression} is not {expected} but {:#}", outcome["result"]);
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// Waits for an element that the selector finds, and that is on show, to hold this text.
    #[track_caller]
    pub fn sees(&mut self, selector: &str, text: &str) {
        self.expect(
            &format!("texts({selector:?}).some((text) => text.includes({text:?})) || texts({selector:?})"),
            true,
        );
    }

    /// With the mouse, on the first element that [`Browser::sees`] would find.
    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        self.sees(selector, text);
        self.settle();
        let element = format!("all({selector:?})[texts({selector:?}).findIndex((text) => text.includes({text:?}))]");
        let expression = format!("{element}.getBoundingClientRect().toJSON()");
        let place = self.call("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true }));
        let middle = |a: &str, b: &str| {
            [a, b].map(|edge| place["result"]["value"][edge].as_f64().unwrap()).iter().sum::<f64>() / 2.0
        };
        for kind in ["mousePressed", "mouseReleased"] {
            let (x, y) = (middle("left", "right"), middle("top", "bottom"));
            self.call(
                "Input.dispatchMouseEvent",
                json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 1 }),
            );
        }
        self.settle();
    }

    /// Waits until the page has been drawn anew, and has had the events that a click or a new layout bring.
    pub fn settle(&mut self) {
        let drawn = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))";
        self.call("Runtime.evaluate", json!({ "expression": drawn, "awaitPromise": true }));
    }

    /// Keys are separated by spaces, and named as in JavaScript.
    pub fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            self.call("Input.dispatchKeyEvent", json!({ "type": "keyDown", "key": key }));
            self.call("Input.dispatchKeyEvent", json!({ "type": "keyUp", "key": key }));
        }
    }

    /// Picks an entry of a menu. Its list is no part of the page, so the mouse cannot reach it.
    #[track_caller]
    pub fn choose(&mut self, label: &str, entry: &str) {
        let pick = format!(
            "all('select[aria-label={label}]').map((menu) => {{
                menu.selectedIndex = [...menu.options].findIndex((option) => option.text === {entry:?});
                menu.dispatchEvent(new Event('change'));
                return menu.selectedIndex >= 0;
            }})"
        );
        self.expect(&pick, json!([true]));
    }

    /// Goes to the search box, and types over what it holds.
    pub fn search(&mut self, text: &str) {
        self.call("Runtime.evaluate", json!({ "expression": "document.activeElement.blur()" }));
        self.press("/");
        self.call("Input.insertText", json!({ "text": text }));
    }

    /// Fails the test at any sign of an error, a dialog or a request, whenever the page gave it.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut request = json!({ "id": self.calls, "method": method, "params": params });
        self.session.iter().for_each(|session| request["sessionId"] = json!(session));
        write!(self.process.stdin.as_mut().unwrap(), "{request}\0").unwrap();
        loop {
            let message = self.messages.recv_timeout(PATIENCE).expect("chromium is installed, and answers");
            let is_trouble = match message["method"].as_str().unwrap_or_default() {
                "Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Page.javascriptDialogOpening" => true,
                "Log.entryAdded" => message["params"]["entry"]["level"] != "verbose",
                "Network.requestWillBeSent" => message["params"]["request"]["url"] != *self.page,
                _ => message.get("error").is_some(),
            };
            assert!(!is_trouble, "during {method}: {message:#}");
            if message["id"] == self.calls {
                return message["result"].clone();
            }
        }
    }
}

impl Drop for Browser {
    /// Chromium ends, with its helpers, when its pipe closes.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        if thread::panicking() {
            let _ = self.process.kill();
        }
        let _ = self.process.wait();
    }
}
