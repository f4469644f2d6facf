//! No secret passes the proxy, on any path and whatever befalls it.

use std::process::Command;

use axum::http::StatusCode;
use proptest::prelude::*;
use proptest::{collection::vec, sample::select};
use secateur::Format;
use serde_json::json;

use crate::agent::{MESSAGES, Scene};
use crate::conversation::{Writer, prompt};
use crate::generate::{config, conversation, policy_with_parts};
use crate::harness::{Proxy, post, send, signal, wait_until};
use crate::secrets::{GUARDS, SECRET, plant, shows};

/// Each format, with the paths of a reply and of a request that is not recorded.
const PATHS: [(Format, [&str; 2]); 5] = [
    (Format::Anthropic, [MESSAGES, "/v1/messages/count_tokens"]),
    (Format::OpenAiChat, ["/v1/chat/completions", "/api/chat"]),
    (Format::OpenAiResponses, ["/v1/responses", "/v1/responses/compact"]),
    (Format::Gemini, ["/v1/models/gemini-3-pro:generateContent", "/v1/models/gemini-3-pro:countTokens"]),
    (Format::Bedrock, ["/model/claude-opus-5-6/converse", "/model/claude-opus-5-6/count-tokens"]),
];

const ARCHIVING: &str = r#"rule keep { select results | where age >= 1 replace with "[{saved}] {head(12 chars)}" }"#;

#[derive(Clone, Copy, Debug)]
enum Event {
    Repeat,
    Compaction,
    OtherPath,
    NoNewEdits,
    Refusal,
    Reload,
    EmptyPolicy,
    ThroughAnotherProxy,
    FullDisk,
}

const EVENTS: [Event; 9] = {
    use Event::*;
    [Repeat, Compaction, OtherPath, NoNewEdits, Refusal, Reload, EmptyPolicy, ThroughAnotherProxy, FullDisk]
};

/// A proxy whose store has stopped taking writes.
fn with_full_disk(scene: &Scene) -> Proxy {
    let mut command = Command::new("sh");
    command.args(["-c", "trap '' XFSZ; ulimit -f 200; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_secateur")]);
    command.args(["serve", "-p", "first.prune", "--store", "full.db", "--upstream", &scene.provider.url]);
    let (proxy, mut count) = (Proxy::spawn(command.current_dir(&scene.home).env("no_proxy", "*")), 0);
    wait_until(|| {
        count += 1;
        proxy
            .post(MESSAGES, json!({"messages": [{"role": "user", "content": format!("Filler {count}.")}]}).to_string());
        proxy.get("/_secateur/healthz") != "ok\n"
    });
    proxy
}

/// A reload may not take a guard away, so the two policies of a run must have no guard but the one that they share.
fn unguarded_policy() -> impl Strategy<Value = String> {
    policy_with_parts().prop_filter("it has a guard", |policy| !policy.contains("rule hide "))
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 20, ..config(10) })]

    #[test]
    fn no_secret_reaches_the_provider_or_a_file(
        (steps, picks) in (conversation(false), vec(any::<u32>(), 2..5)),
        (rules, guards) in ([unguarded_policy(), unguarded_policy()], [select(&GUARDS[..4]), select(&GUARDS[..4])]),
        events in Just(EVENTS.to_vec()).prop_shuffle(),
    ) {
        let (scene, policies) = (Scene::new(), [0, 1].map(|n| format!("{} {ARCHIVING} {}", rules[n], guards[n])));
        ["first.prune", "live.prune"].into_iter().for_each(|name| scene.write(name, &policies[0]));
        let mut guarded = scene.proxy(&["-p", "live.prune", "--record", "recordings", "--archive", "archive"]);
        let front = Proxy::start(scene.home.path(), &guarded.url, &["-p", "instructions"]);
        let (full, mut accepted) = (with_full_disk(&scene), 0);

        for (number, event) in events.into_iter().enumerate() {
            let steps = &steps[..1 + number * (steps.len() - 1) / (EVENTS.len() - 1)];
            match event {
                Event::Reload => (scene.write("live.prune", &policies[1]), guarded.logged("reloaded the policy")),
                Event::EmptyPolicy => (scene.write("live.prune", ""), guarded.logged("it lacks the guard `keys`")),
                _ => Default::default(),
            };
            for (format, [path, other_path]) in PATHS {
                let body = |steps: &[_]| {
                    let mut body = Writer::new(format).document(steps);
                    picks.iter().for_each(|pick| plant(&mut body, *pick as usize));
                    body.to_string()
                };
                let request = match event {
                    Event::OtherPath => post(&guarded.url, other_path),
                    Event::NoNewEdits => post(&guarded.url, path).header("secateur-new-edits", "none"),
                    Event::ThroughAnotherProxy => post(&front.url, path),
                    Event::FullDisk => post(&full.url, path),
                    _ => post(&guarded.url, path),
                };
                let compacted = [&[prompt("So far, so good.")], &steps[steps.len() / 2..]].concat();
                scene.provider.plan(if matches!(event, Event::Refusal) { StatusCode::BAD_REQUEST } else { StatusCode::OK });
                let status = send(request.body(body(if matches!(event, Event::Compaction) { &compacted } else { steps }).into()).unwrap()).status();
                accepted += usize::from(status == 200);
                if matches!(event, Event::Repeat) {
                    guarded.post(path, body(steps));
                }
            }
        }
        prop_assert!(accepted >= 30, "only {accepted} requests got through");
        signal(&guarded.process, "TERM");
        wait_until(|| guarded.process.try_wait().unwrap().is_some());
        for request in scene.provider.seen() {
            prop_assert!(!shows(request.body()), "{request:?}");
        }
        let files = walkdir::WalkDir::new(&scene.home).into_iter().map(|entry| entry.unwrap().into_path());
        let files: Vec<_> = files.filter(|path| path.is_file()).collect();
        prop_assert!(files.iter().any(|path| path.extension().is_some_and(|extension| extension == "jsonl")));
        for path in files {
            prop_assert!(!shows(&std::fs::read(&path).unwrap()), "{}", path.display());
        }
    }
}

#[test]
fn what_cannot_be_redacted_is_refused_and_the_rest_passes() {
    let scene = Scene::new();
    scene.write("eager.prune", GUARDS[0]);
    let proxy = scene.eager_proxy(&[]);
    let upload = |text: &str| format!("--a\r\nContent-Disposition: form-data\r\n\r\n{text}\r\n--a--");
    let socket = post(&proxy.url, "/v1/realtime").header("connection", "upgrade").header("upgrade", "websocket");
    assert_eq!(
        [proxy.post("/v1/files", upload(SECRET)), send(socket.body("".into()).unwrap())].map(|reply| reply.status()),
        [400, 426]
    );
    assert!(scene.provider.seen().is_empty());
    proxy.post("/v1/files", upload("harmless"));
    assert_eq!(scene.provider.last_text(), upload("harmless"));
    proxy.post("/v1/embeddings", json!({"input": [SECRET]}).to_string());
    assert_eq!(scene.provider.last_text(), r#"{"input":["[key]"]}"#);
}

#[test]
fn on_a_full_disk_a_guard_runs_and_a_first_sight_edit_waits() {
    const CUT: &str = r#"rule cut { select results | where not sent and text contains "log" replace with "{head(9 chars)} of {size}" }"#;
    let scene = Scene::new();
    scene.write(
        "first.prune",
        &format!("{} rule vault {{ select results | where not sent replace with drop([\"pin\"]) }} {CUT}", GUARDS[0]),
    );
    let proxy = with_full_disk(&scene);
    let body = |result: &str| {
        Writer::new(Format::Anthropic)
            .document(&[prompt(SECRET), crate::conversation::call("open", json!({}), result)])
            .to_string()
    };
    assert_eq!((proxy.post(MESSAGES, body("ok")).status().as_u16(), scene.count("[key]")), (200, 1));
    assert_eq!(proxy.post(MESSAGES, body(&json!({"owner": "A", "pin": "9".repeat(2000)}).to_string())).status(), 503);
    assert_eq!([2, 2000].map(|lines| proxy.post(MESSAGES, body(&"a log line ".repeat(lines))).status()), [503, 200]);
}

#[test]
fn an_mcp_servers_credentials_are_sent_and_not_recorded() {
    let scene = Scene::new();
    let proxy = scene.eager_proxy(&["--record", "recordings"]);
    let mut body = Writer::new(Format::Anthropic).document(&[prompt("Hello.")]);
    body["mcp_servers"] = json!([{"name": "docs", "authorization_token": SECRET}]);
    body["tools"] = json!([{"type": "mcp", "headers": {"Authorization": SECRET}}]);
    proxy.post(MESSAGES, body.to_string());
    assert_eq!(scene.provider.last_text(), body.to_string());
    let recorded = || {
        let file = std::fs::read_dir(scene.home.path().join("recordings")).ok()?.next()?.ok()?;
        std::fs::read_to_string(file.path()).ok().filter(|text| text.ends_with('\n'))
    };
    wait_until(|| recorded().is_some());
    assert!(recorded().is_some_and(|text| text.contains("docs") && !shows(text.as_bytes())));
}
