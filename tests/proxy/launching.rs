//! `run` sends a client's requests where it would have, and starts none that would go past a guard.

use std::process::Command;

use serde_json::{Value, json};

use crate::agent::Scene;
use crate::harness::secateur;
use crate::running::{Client, arrives_at, command, write_in};

const GUARD: &str = r#"rule keys despite all { select prompts + results replace /sk-\w{16}/ with "[key]" }"#;

/// The client's line, and the log, which names each upstream.
fn started(scene: &Scene, name: &str, says: &str, set_up: impl Fn(&mut Command) -> &mut Command) -> (String, String) {
    let _ = std::fs::remove_file(scene.home.path().join("log"));
    let client = Client::start(set_up(&mut command(scene, name, says, &["--log", "log"])));
    let line = client.line.clone();
    client.end("0");
    (line, std::fs::read_to_string(scene.home.path().join("log")).unwrap())
}

/// Whether the client started, and what `run` said.
fn outcome(scene: &Scene, words: &str, options: &[&str]) -> (bool, String) {
    let mut words = words.split(' ');
    let output = command(scene, words.next().unwrap(), "ready", options).args(words).output().unwrap();
    (!output.stdout.is_empty(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn what_a_client_ignores_is_no_upstream() {
    let scene = Scene::new();
    let (_, log) = started(&scene, "codex", "ready", |codex| codex.env("OPENAI_BASE_URL", &scene.provider.url));
    assert!(log.contains("upstream https://api.openai.com;") && !log.contains(&scene.provider.url), "{log}");

    let config = json!({"provider": {"anthropic": {"options": {"baseURL": scene.provider.url}}}});
    scene.write("opencode.json", &config.to_string());
    write_in(&scene, "project/.git", "HEAD", "");
    assert!(started(&scene, "opencode", "ready", |opencode| opencode).1.contains(&scene.provider.url));
    assert!(!started(&scene, "opencode", "ready", |opencode| opencode.arg("project")).1.contains(&scene.provider.url));
}

#[test]
fn claudes_state_file_and_its_checkouts_settings_are_heeded() {
    let scene = Scene::new();
    let settings = |path: &str| json!({"env": {"ANTHROPIC_BASE_URL": format!("{}/{path}", scene.provider.url)}});
    let reached = |folder: &str| {
        let mut claude = command(&scene, "claude", "$(cat $2)", &[]);
        let client = Client::start(claude.arg("-p").env("ANTHROPIC_BASE_URL", &scene.provider.url).env("HOME", folder));
        let given: Value = serde_json::from_str(&client.line).unwrap();
        let path = arrives_at(&scene, given["env"]["ANTHROPIC_BASE_URL"].as_str().unwrap());
        client.end("0");
        path
    };
    let home = scene.home.path().join("home");
    let state = settings("state").to_string().replacen('{', "\u{feff}{\"history\": \"\\ud83d\",\r\n", 1);
    write_in(&scene, "home", ".claude.json", &state);
    assert_eq!(reached(home.to_str().unwrap()), "/state/probe");
    scene.write(".git", "gitdir: main/.git/worktrees/here\n");
    write_in(&scene, "main/.claude", "settings.local.json", &settings("checkout").to_string());
    assert_eq!(reached(home.to_str().unwrap()), "/checkout/probe");
}

#[test]
fn each_cloud_of_claudes_is_routed_in_the_region_of_its_profile() {
    let scene = Scene::new();
    write_in(
        &scene,
        ".aws",
        "config",
        "[default]\r\nregion = us-west-1\r\n\r\n[profile work]\r\nregion = eu-north-1\r\n",
    );
    let variables = json!({"AWS_PROFILE": "work", "CLAUDE_CODE_USE_BEDROCK": "1", "CLAUDE_CODE_USE_MANTLE": true});
    write_in(&scene, ".claude", "settings.json", &json!({ "env": variables }).to_string());
    let (url, log) = started(&scene, "claude", "$ANTHROPIC_BEDROCK_MANTLE_BASE_URL", |claude| claude);
    assert!(url.starts_with("http://127.0.0.1:") && url.ends_with("/anthropic"), "{url}");
    for host in ["bedrock-runtime.eu-north-1.amazonaws.com", "bedrock-mantle.eu-north-1.api.aws"] {
        assert!(log.contains(&format!("upstream https://{host};")), "{log}");
    }
}

#[test]
fn claude_gets_no_private_switch_and_no_session_in_the_background() {
    let scene = Scene::new();
    let says = "[$_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL] $CLAUDE_CODE_DISABLE_AGENT_VIEW";
    assert_eq!(started(&scene, "claude", says, |claude| claude).0, "[] 1");
    for words in ["claude --bg Go.", "claude Go. --background", "claude -w --tmux=classic"] {
        let (has_started, said) = outcome(&scene, words, &[]);
        assert!(!has_started && said.contains("outlive the proxy"), "{said}");
    }
    assert!(outcome(&scene, "claude -- --bg", &[]).0);
    write_in(&scene, ".claude", "settings.json", r#"{"env": {"HTTPS_PROXY": "http://127.0.0.1:9"}}"#);
    assert!(outcome(&scene, "claude", &[]).1.contains("export it as HTTPS_PROXY"));
}

#[test]
fn a_client_that_would_go_past_the_proxy_starts_only_without_a_guard() {
    let (guarded, plain) = (Scene::new(), Scene::new());
    guarded.write("eager.prune", GUARD);
    for scene in [&guarded, &plain] {
        write_in(
            scene,
            ".claude",
            "remote-settings.json",
            r#"{"env": {"ANTHROPIC_BASE_URL": "https://gateway.example"}}"#,
        );
        write_in(scene, ".local/share/opencode", "auth.json", r#"{"openai": {"type": "oauth"}}"#);
    }
    for (words, cause) in [
        ("claude", "remote-settings.json"),
        ("claude attach 1", "claude attach"),
        ("claude --cloud Go.", "--cloud"),
        ("codex --oss", "--oss"),
        ("codex -m a queue Go.", "queue"),
        ("codex -c model_provider=amazon-bedrock", "amazon-bedrock"),
        ("opencode run -m groq/a", "groq"),
        ("opencode run -m openai/a", "openai"),
        ("pi --provider groq", "groq"),
        ("pi --model groq/a", "groq"),
    ] {
        let (has_started, said) = outcome(&guarded, words, &[]);
        assert!(!has_started && said.contains(cause) && said.contains("guard"), "{words}: {said}");
        let (has_started, said) = outcome(&plain, words, &[]);
        assert!(has_started && said.contains(cause) && said.contains("goes past the proxy"), "{words}: {said}");
    }
    assert!(outcome(&guarded, "codex --oss", &["--shadow"]).0 && outcome(&guarded, "codex -p cloud", &[]).0);
    let (config, _) = started(&guarded, "opencode", "$OPENCODE_CONFIG_CONTENT", |opencode| opencode);
    assert_eq!(config, r#"{"enabled_providers":["anthropic"]}"#);
}

#[test]
fn pi_is_read_from_its_agent_folder_and_keeps_the_urls_that_shape_its_requests() {
    let scene = Scene::new();
    let url = |path: &str| format!("{}/{path}", scene.provider.url);
    let providers = json!({"anthropic": {"baseUrl": url("gateway")}, "ours": {"api": "openai-completions", "baseUrl": url("ours/")}});
    write_in(&scene, "agent", "models.json", &json!({ "providers": providers }).to_string());
    let client = Client::start(command(&scene, "pi", r#""$(head -n 1 $2)""#, &[]).args(["--agent-dir", "~/agent"]));
    let constants: Value =
        serde_json::from_str(client.line.split_once(" = ").unwrap().1.trim_end_matches(';')).unwrap();
    let (addresses, told) = (&constants[0], constants[1].as_object().unwrap());
    assert_eq!(told.keys().collect::<Vec<_>>(), ["anthropic", "google", "openai-codex"]);
    assert_eq!(arrives_at(&scene, told["anthropic"].as_str().unwrap()), "/gateway/probe");
    assert_eq!(arrives_at(&scene, addresses[url("ours")].as_str().unwrap()), "/ours/probe");
    assert!(addresses["https://api.openai.com/v1"].is_string());
    client.end("0");
}

#[test]
fn the_steps_for_openclaw_keep_the_header_that_its_sign_in_needs() {
    let scene = Scene::new();
    for (mode, is_oauth) in [("oauth", true), ("token", true), ("api_key", false)] {
        let config =
            json!({"agents": {"defaults": {}}, "auth": {"profiles": {"a": {"provider": "anthropic", "mode": mode}}}});
        scene.write("openclaw.json", &config.to_string());
        let steps = secateur(scene.home.path()).args(["import", "openclaw.json"]).output().unwrap().stdout;
        let steps = String::from_utf8(steps).unwrap();
        assert!(steps.contains("anthropic-beta") && steps.contains("oauth-2025-04-20") == is_oauth, "{steps}");
    }
}
