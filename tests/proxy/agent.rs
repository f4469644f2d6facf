//! A client that keeps its whole history and knows nothing of pruning, and the scene it plays in.

use axum::body::Bytes;
use axum::http::Response;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::Proxy;
use crate::provider::Provider;

pub const MESSAGES: &str = "/v1/messages";
pub const BOUND_MODEL: &str = "claude-opus-5-6";
pub const CLEARED: &str = "[cleared]";

/// Clears every result that the model has seen, with the text of a parameter.
const EAGER: &str = r#"
param note = "[cleared]"
rule clear {
  select results | where sent
  replace with note
}
"#;

/// A provider, and a home with the policy `eager.prune`.
pub struct Scene {
    pub home: TempDir,
    pub provider: Provider,
}

impl Scene {
    pub fn new() -> Self {
        let scene = Self { home: TempDir::new().unwrap(), provider: Provider::start() };
        scene.write("eager.prune", EAGER);
        scene
    }

    pub fn write(&self, name: &str, text: &str) {
        let draft = self.home.path().join("draft");
        std::fs::write(&draft, text).and_then(|()| std::fs::rename(&draft, self.home.path().join(name))).unwrap();
    }

    pub fn proxy(&self, arguments: &[&str]) -> Proxy {
        Proxy::start(self.home.path(), &self.provider.url, arguments)
    }

    pub fn eager_proxy(&self, arguments: &[&str]) -> Proxy {
        self.proxy(&[&["--policy", "eager.prune", "--json"], arguments].concat())
    }

    /// How often a text stands in the last request that the provider got.
    pub fn count(&self, text: &str) -> usize {
        self.provider.last_text().matches(text).count()
    }
}

#[derive(Clone)]
pub struct Agent {
    messages: Vec<Value>,
    turns: usize,
    /// In every third turn, it asks the model to think.
    pub asks_for_thought: bool,
    pub result_lines: usize,
}

impl Agent {
    pub fn new() -> Self {
        let messages = vec![json!({"role": "user", "content": "Confidential task."})];
        Self { messages, turns: 0, asks_for_thought: false, result_lines: 40 }
    }

    /// An agent that has had so many requests answered.
    pub fn after(requests: usize, proxy: &Proxy) -> Self {
        let mut agent = Self::new();
        (0..requests).for_each(|_| drop(agent.step(proxy)));
        agent
    }

    pub fn body(&self) -> String {
        json!({"model": BOUND_MODEL, "max_tokens": 100, "system": "Be brief.", "messages": self.messages}).to_string()
    }

    /// Sends the next request, and returns the proxy's report of it.
    pub fn step(&mut self, proxy: &Proxy) -> Value {
        self.take(&proxy.post(MESSAGES, self.body()));
        proxy.report()
    }

    pub fn take(&mut self, response: &Response<Bytes>) {
        assert_eq!(response.status(), 200, "{:?}", response.body());
        let reply: Value = serde_json::from_slice(response.body()).unwrap();
        let last = reply["content"].as_array().unwrap().last().unwrap();
        let content = if last["type"] == "tool_use" {
            let output = format!("a confidential line of {}\n", last["input"]["path"]).repeat(self.result_lines);
            json!([{"type": "tool_result", "tool_use_id": last["id"], "content": output}])
        } else {
            self.turns += 1;
            json!(if self.asks_for_thought && self.turns % 3 == 1 { "Think, and go on." } else { "Go on." })
        };
        self.messages.push(json!({"role": "assistant", "content": reply["content"]}));
        self.messages.push(json!({"role": "user", "content": content}));
    }
}
