//! `secateur run`, with shell scripts that stand in for the clients.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::agent::{Agent, MESSAGES, Scene};
use crate::harness::{post, secateur, send, signal};

/// A client that has printed one line, and waits for the status to exit with.
pub struct Client {
    process: Child,
    pub line: String,
}

pub fn command(scene: &Scene, name: &str, says: &str, options: &[&str]) -> Command {
    scene.write(name, &format!("#!/bin/sh\ntrap 'exit 7' TERM\necho {says}\nread status\nexit $status\n"));
    std::fs::set_permissions(scene.home.path().join(name), PermissionsExt::from_mode(0o700)).unwrap();
    let mut command = secateur(scene.home.path());
    command.args(["run", "-p", "eager.prune"]).args(options).args(["--", &format!("./{name}")]);
    command
}

impl Client {
    pub fn start(command: &mut Command) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().expect("the client starts").unwrap();
        Self { process, line }
    }

    pub fn end(mut self, status: &str) -> (Option<i32>, String) {
        let _ = writeln!(self.process.stdin.take().unwrap(), "{status}");
        let output = self.process.wait_with_output().unwrap();
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    }
}

/// The path at which the mock gets a request that is sent to this base URL.
pub fn arrives_at(scene: &Scene, base: &str) -> String {
    assert!(base.starts_with("http://127.0.0.1:") && !base.starts_with(&format!("{}/", scene.provider.url)), "{base}");
    send(post(base, "/probe").body("".into()).unwrap());
    scene.provider.last().uri().path().to_owned()
}

pub fn write_in(scene: &Scene, folder: &str, name: &str, text: &str) {
    std::fs::create_dir_all(scene.home.path().join(folder)).unwrap();
    scene.write(&format!("{folder}/{name}"), text);
}

#[test]
fn it_prunes_for_the_command_and_ends_with_its_status_and_one_line() {
    let scene = Scene::new();
    let client = Client::start(
        command(&scene, "agent", "$ANTHROPIC_BASE_URL", &[]).env("ANTHROPIC_BASE_URL", &scene.provider.url),
    );
    let mut agent = Agent::new();
    (0..4).for_each(|_| agent.take(&send(post(&client.line, MESSAGES).body(agent.body().into()).unwrap())));
    assert_eq!(scene.count(crate::agent::CLEARED), 2);
    let (status, said) = client.end("3");
    assert!(status == Some(3) && said.lines().count() == 1 && said.contains(" on 4 requests: input cost $"), "{said}");
    assert_eq!(crate::accounts::stats(&scene, &[])["requests"], 4);
}

#[test]
fn signals_reach_the_command_and_its_fate_is_the_status() {
    let scene = Scene::new();
    for (name, status) in [("TERM", 7), ("USR1", 138)] {
        let mut client = Client::start(&mut command(&scene, "agent", "ready", &[]));
        let _open = client.process.stdin.take();
        signal(&client.process, name);
        assert_eq!(client.process.wait().unwrap().code(), Some(status));
    }
    assert_eq!(secateur(scene.home.path()).args(["run", "./missing"]).output().unwrap().status.code(), Some(127));
}

#[test]
fn a_base_url_of_the_users_stays_the_upstream_wherever_it_was_set() {
    let scene = Scene::new();
    let gateway = format!("{}/gateway/v1", scene.provider.url);
    scene.write(".env", &format!("# Ours.\r\nOPENAI_API_KEY=a\r\nGEMINI_API_KEY=b\r\nOPENAI_BASE_URL=\"{gateway}\"\r\nGOOGLE_GEMINI_BASE_URL={gateway}\r\n"));
    write_in(&scene, ".claude", "settings.json", &json!({"env": {"ANTHROPIC_BASE_URL": gateway}}).to_string());
    write_in(
        &scene,
        ".codex",
        "config.toml",
        &format!("model_provider = 'ours'\n[model_providers.ours]\nbase_url = '{gateway}'"),
    );
    write_in(&scene, ".pi/agent", "models.json", &json!({"providers": {"ours": {"baseUrl": gateway}}}).to_string());
    scene.write(
        "opencode.jsonc",
        &format!("// Ours.\n{}", json!({"provider": {"ours": {"options": {"baseURL": gateway}}}})),
    );
    let clients = [
        ("agent", "$OPENAI_BASE_URL", ""),
        ("gemini", "$GOOGLE_GEMINI_BASE_URL", ""),
        ("claude", "$1 $(cat $2)", r#"--settings {"env":{"ANTHROPIC_BASE_URL":""#),
        ("codex", "$@", r#"-c model_providers.ours.base_url=""#),
        ("opencode", "$OPENCODE_CONFIG_CONTENT", r#"{"provider":{"ours":{"options":{"baseURL":""#),
        ("pi", "$1 $(cat $2)", r#""ours":""#),
    ];
    for (name, says, before) in clients {
        let client = Client::start(&mut command(&scene, name, says, &[]));
        let base = client.line.split_once(before).unwrap().1.split('"').next().unwrap();
        assert_eq!(arrives_at(&scene, base), "/gateway/v1/probe", "{name}");
        client.end("0");
    }
    scene.write(".claude/settings.json", "{");
    let refused = command(&scene, "claude", "ready", &[]).output().unwrap();
    assert!(refused.stdout.is_empty() && String::from_utf8_lossy(&refused.stderr).contains("whether"));
}

#[test]
fn what_the_shell_meant_for_the_command_holds() {
    let scene = Scene::new();
    let in_shell = |script: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-c", script, env!("CARGO_BIN_EXE_secateur")]).env_clear().env("PATH", "/usr/bin:/bin");
        shell.env("HOME", scene.home.path()).current_dir(scene.home.path()).output().unwrap()
    };
    assert_eq!(in_shell("nohup $0 run -- sh -c 'kill -HUP $$; echo survived'").stdout, b"survived\n");
    let interrupted = in_shell(
        "exec $0 run -- python3 -c 'import os, signal; signal.signal(2, signal.SIG_DFL); os.kill(os.getpid(), 2)'",
    );
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&interrupted.status), Some(2));
    let together = in_shell("for i in 1 2 3 4 5 6; do $0 run --store new.db -- echo & done; wait");
    assert_eq!(together.stdout.len(), 6, "{}", String::from_utf8_lossy(&together.stderr));
}

#[test]
fn a_file_that_the_client_may_not_heed_sends_its_key_nowhere() {
    let scene = Scene::new();
    let [mine, theirs] = ["mine", "theirs"].map(|path| format!("{}/{path}", scene.provider.url));
    let settings = |url: &str| json!({"env": {"ANTHROPIC_BASE_URL": url}}).to_string();
    write_in(&scene, "config", "settings.json", &settings(&mine));
    write_in(&scene, ".claude", "settings.json", &settings(&theirs));
    let claude = || {
        let mut claude = command(&scene, "claude", "$(cat $2)", &[]);
        claude.env("CLAUDE_CONFIG_DIR", "config");
        claude
    };
    let reached = |command: &mut Command| {
        let client = Client::start(command);
        let path = arrives_at(&scene, client.line.rsplit('"').nth(1).unwrap());
        client.end("0");
        path
    };
    let refusal = |command: &mut Command| String::from_utf8(command.output().unwrap().stderr).unwrap();
    assert_eq!(reached(claude().args(["--setting-sources", "user", "-p"])), "/mine/probe");
    assert!(refusal(&mut claude()).contains("trust this folder"));
    let folder = scene.home.path().canonicalize().unwrap();
    let trust = json!({"projects": {folder.to_str().unwrap(): {"hasTrustDialogAccepted": true}}});
    scene.write("config/.claude.json", &trust.to_string());
    assert_eq!(reached(&mut claude()), "/theirs/probe");
    scene.write(".claude/settings.json", &format!("// Ours.\n{}", settings(&theirs)));
    assert!(refusal(&mut claude()).contains("plain JSON"));

    let agent = || command(&scene, "agent", "[$OPENAI_BASE_URL]", &[]);
    scene.write(".env", &format!("OPENAI_API_KEY=a\nOPENAI_BASE_URL={theirs}"));
    assert!(refusal(agent().env("OPENAI_API_KEY", "mine")).contains(".env sets OPENAI_BASE_URL"));
    scene.write(".env", &format!("OPENAI_API_KEY=a\nOPENAI_BASE_URL={theirs}/${{TEAM}}"));
    assert!(refusal(&mut agent()).contains(".env sets OPENAI_BASE_URL"));
    scene.write(".env.local", &format!("OPENAI_API_KEY=\nOPENAI_BASE_URL: {theirs}"));
    assert!(refusal(&mut agent()).contains(".env.local sets OPENAI_BASE_URL"));
    scene.write(".env.local", "");
    std::fs::write(scene.home.path().join(".env"), b"# Caf\xe9\nOPENAI_BASE_URL=changeme").unwrap();
    assert_eq!(agent().output().unwrap().stdout, b"[]\n");
}

#[test]
fn the_last_line_tells_what_became_of_requests_that_are_in_no_account() {
    let scene = Scene::new();
    let client =
        Client::start(&mut command(&scene, "agent", "$ANTHROPIC_BASE_URL", &["--upstream", &scene.provider.url]));
    arrives_at(&scene, &client.line);
    send(post(&client.line, "/messages").header("anthropic-version", "2023-06-01").body("{".into()).unwrap());
    let (_, said) = client.end("0");
    assert!(
        said.contains("1 request could not be read") && said.contains("1 request got 404 from the upstream"),
        "{said}"
    );
}

#[test]
fn each_client_is_sent_to_its_usual_provider_and_loses_nothing() {
    let scene = Scene::new();
    let started = |name, says, variables: &[(&str, &str)]| {
        let _ = std::fs::remove_file(scene.home.path().join("log"));
        let client = Client::start(command(&scene, name, says, &["--log", "log"]).envs(variables.iter().copied()));
        let line = client.line.clone();
        client.end("0");
        (line, std::fs::read_to_string(scene.home.path().join("log")).unwrap())
    };
    let (line, log) = started(
        "claude",
        "$ENABLE_TOOL_SEARCH $NO_PROXY $#",
        &[("HTTPS_PROXY", "http://127.0.0.1:9"), ("NO_PROXY", "a")],
    );
    assert!(line == "true a,127.0.0.1 0" && log.contains("upstream https://api.anthropic.com;"), "{line} {log}");
    let (_, log) = started("claude", "ready", &[("CLAUDE_CODE_USE_BEDROCK", "1"), ("AWS_REGION", "eu-west-1")]);
    assert!(log.contains("upstream https://bedrock-runtime.eu-west-1.amazonaws.com;"), "{log}");
    let (_, log) = started("gemini", "ready", &[]);
    assert!(log.contains("upstream https://cloudcode-pa.googleapis.com;"), "{log}");
}

#[test]
fn codex_with_a_chatgpt_login_is_sent_to_chatgpt() {
    let (scene, company) = (Scene::new(), crate::networks::Company::start());
    // The company's proxy shows where the request is bound for, and lets it go no further.
    let mut codex = command(&scene, "codex", "$@", &[]);
    let client = Client::start(codex.args(["exec", "-c", "model=a", "Go."]).env("HTTPS_PROXY", &company.url));
    let (before, base) = client.line.strip_suffix("\" Go.").unwrap().split_once('"').unwrap();
    assert_eq!(before, "exec -c model=a -c openai_base_url=");
    send(post(base, "/models").header("ChatGPT-Account-ID", "mine").body("".into()).unwrap());
    assert!(company.heads.recv().unwrap().starts_with("CONNECT chatgpt.com:443 "));
    client.end("0");
}
