//! Users of one bot, whose model always says the same, and what the proxy keeps of them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Request, StatusCode};
use serde_json::{Value, json};

use crate::agent::{MESSAGES, Scene};
use crate::harness::{self, KEY, Proxy};

pub const OPTIONS: [&str; 7] = ["-p", "bot.prune", "--json", "--record", "logs", "--archive", "kept"];
/// Takes each long prompt into the archive as it comes.
const POLICY: &str =
    r#"rule file { select prompts | where not sent and length > 200 chars replace with "[See {saved}]" }"#;

/// The provider answers with the request that it got, or with the status that a header asks for.
pub fn scene() -> Scene {
    let mut scene = Scene::new();
    let echo = async |headers: HeaderMap, body: Bytes| {
        (
            headers.get("status").map_or(StatusCode::OK, |status| StatusCode::from_bytes(status.as_bytes()).unwrap()),
            body,
        )
    };
    scene.provider.url = harness::serve(Router::new().fallback(echo));
    scene.write("bot.prune", POLICY);
    scene
}

pub fn proxy(scene: &Scene, store: &str) -> Proxy {
    scene.proxy(&[&OPTIONS[..], &["--store", store]].concat())
}

pub fn long(word: &str) -> String {
    format!("{word} ").repeat(100)
}

/// The files of a folder's entries, with what each entry holds.
pub fn kept(scene: &Scene, folder: &str) -> Vec<String> {
    fn text(path: PathBuf) -> String {
        match path.read_dir() {
            Ok(entries) => entries.map(|entry| text(entry.unwrap().path())).collect(),
            Err(_) => std::fs::read_to_string(path).unwrap(),
        }
    }
    scene.home.path().join(folder).read_dir().unwrap().map(|entry| text(entry.unwrap().path())).collect()
}

#[derive(Clone)]
pub struct User {
    pub key: String,
    pub system: String,
    pub id: Option<&'static str>,
    pub messages: Vec<Value>,
    /// Those that the log has given its requests.
    pub names: BTreeSet<String>,
    /// What last reached the provider.
    pub sent: Value,
}

impl User {
    pub fn new() -> Self {
        let (messages, names, sent) = Default::default();
        Self { key: KEY.to_owned(), system: "Help.".to_owned(), id: None, messages, names, sent }
    }

    pub fn writes(&mut self, text: &str) -> &mut Self {
        self.messages.extend((!self.messages.is_empty()).then(|| json!({"role": "assistant", "content": "I see."})));
        self.messages.push(json!({"role": "user", "content": text}));
        self
    }

    pub fn says(&mut self, proxy: &Proxy, text: &str) -> &mut Self {
        assert_eq!(self.writes(text).sends(proxy, 200), 200);
        self
    }

    /// Has the provider answer with `status`, and returns the status that came.
    pub fn sends(&mut self, proxy: &Proxy, status: u16) -> u16 {
        let metadata = json!({"user_id": self.id});
        let body = json!({"model": "claude-sonnet-4-5", "system": self.system, "metadata": metadata, "messages": self.messages});
        let request = Request::post(format!("{}{MESSAGES}", proxy.url)).header("x-api-key", &self.key);
        let response = harness::send(request.header("status", status).body(body.to_string().into()).unwrap());
        self.names.extend(proxy.report()["conversation"].as_str().map(str::to_owned));
        self.sent = serde_json::from_slice(response.body()).unwrap();
        response.status().as_u16()
    }

    /// The file that stands for a message.
    pub fn file(&self, message: usize) -> PathBuf {
        let text = self.sent["messages"][message]["content"].as_str().unwrap();
        text.strip_prefix("[See ").and_then(|rest| rest.strip_suffix(']')).expect("a placeholder").into()
    }
}
