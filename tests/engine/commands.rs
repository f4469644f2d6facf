//! The commands, as a user runs them.

use std::fs;
use std::path::Path;

use assert_cmd::cargo::cargo_bin_cmd;
use secateur::Format;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::conversation::{Step, Writer, call, prompt, say};
use crate::documents::{bytes, texts};

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Bad input: status 2, a message with all of these in it, and no output.
    #[track_caller]
    pub fn assert_refused(&self, words: &[&str]) {
        assert!(self.status == 2 && self.stdout.is_empty(), "{self:?}");
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{words:?} in {self:?}");
    }
}

pub fn command(folder: &Path) -> assert_cmd::Command {
    let mut command = cargo_bin_cmd!("secateur");
    for variable in ["ANTHROPIC_API_KEY", "ANTHROPIC_OAUTH_TOKEN", "CLICOLOR_FORCE", "NO_COLOR"] {
        command.env_remove(variable);
    }
    command.current_dir(folder);
    command
}

pub fn finish(command: &mut assert_cmd::Command) -> Ran {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ran { status: output.status.code().unwrap(), stdout, stderr }
}

pub fn run_in(folder: impl AsRef<Path>, arguments: &[&str], input: &[u8]) -> Ran {
    finish(command(folder.as_ref()).args(arguments).write_stdin(input))
}

pub fn run(arguments: &[&str]) -> Ran {
    run_in(".", arguments, b"")
}

/// A scratch folder that holds these files.
pub fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, content)| fs::write(folder.path().join(name), content).unwrap());
    folder
}

/// The default policy trims item 1 of this when it is cold and the window is 2,000 tokens.
pub fn prunable() -> Vec<Step> {
    let result = format!("{0}THE MIDDLE{0}", "x".repeat(2500));
    vec![prompt("Go."), call("read", json!({}), &result), say("One."), say("Two."), say("Three."), prompt("More.")]
}

pub fn pi(steps: &[Step]) -> Vec<u8> {
    bytes(Writer::new(Format::Pi), steps)
}

fn apply(folder: &TempDir, input: &[u8], options: &str) -> Ran {
    let arguments = ["apply", "-", "--window=2000"].into_iter().chain(options.split_whitespace());
    run_in(folder, &arguments.collect::<Vec<_>>(), input)
}

#[test]
fn apply_prints_the_document_and_a_summary() {
    let (folder, input) = (folder(&[]), pi(&prunable()));
    let warm = apply(&folder, &input, "--idle 2m10s");
    assert_eq!((warm.status, warm.stdout.as_bytes()), (0, &input[..]));
    assert!(warm.stderr.starts_with("nothing pruned: idle 2m 10s is under ttl 5m"), "{warm:?}");

    let cold = apply(&folder, &input, "--idle 1h");
    assert!(texts(cold.stdout.as_bytes())[1].ends_with("of 5010 chars.]"));
    assert!(cold.stderr.lines().count() == 1 && cold.stderr.contains("will not last"), "{cold:?}");
    let as_json = apply(&folder, &input, "--idle 1h --json");
    assert_eq!(as_json.stdout, cold.stdout);
    assert_eq!(serde_json::from_str::<Value>(&as_json.stderr).unwrap()["new_edits"], 1);
}

#[test]
fn the_state_keeps_the_clock_and_the_edits_but_no_removed_text() {
    let (folder, mut steps) = (folder(&[]), prunable());
    let mut trimmed = Vec::new();
    for time in ["12:00:00Z", "12:04:59Z", "14:09:59+02:00", "12:10:00Z"] {
        let ran = apply(&folder, &pi(&steps), &format!("--state s --now 2026-06-01T{time}"));
        trimmed.push(!ran.stdout.contains("THE MIDDLE"));
        steps.push(call("list", json!({"token": "sk-secret"}), "sk-secret"));
    }
    assert_eq!(trimmed, [false, false, true, true]);
    let state = fs::read_to_string(folder.path().join("s")).unwrap();
    assert!(!state.contains("THE MIDDLE") && !state.contains("sk-secret"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn idle_comes_from_the_documents_timestamps() {
    let mut document = Writer::new(Format::Pi).document(&prunable());
    document[5]["timestamp"] = json!(1_780_315_200_000_u64);
    let summary = apply(&folder(&[]), document.to_string().as_bytes(), "--now 2026-06-01T12:03:00Z").stderr;
    assert!(summary.contains("idle 3m is under ttl 5m"), "{summary}");
}

#[test]
fn explain_gives_gates_and_items_and_leaves_the_state_alone() {
    let mut steps = prunable();
    steps.push(call("bash", json!({}), "fresh"));
    let folder = folder(&[("chat.json", &pi(&steps))]);
    let arguments = ["explain", "chat.json", "--window=2000", "--idle=1h", "--state=s", "--json"];
    let items = &run_in(&folder, &arguments, b"").json()["items"];
    assert_eq!(
        [&items[1]["outcomes"], &items[3]["outcomes"]],
        [&json!(["edited by soft_trim"]), &json!(["protected as recent"])]
    );
    let shown = run_in(&folder, &arguments[..5], b"").stdout;
    for words in ["idle 1h is over ttl 5m", "fill 63% is over soft_trim_ratio 30%", "## Every long result"] {
        assert!(shown.contains(words), "{words} in {shown}");
    }
    assert!(!folder.path().join("s").exists());
}

#[test]
fn bad_input_is_refused_with_its_place_and_cause() {
    let mixed = br#"[{"role":"toolResult","content":[]},
{"role":"tool","content":""}]"#;
    let broken_log = b"{\"type\":\n{\"type\":\"session\"}\n{}\n";
    let inputs: [(&[u8], &str, &str); 10] = [
        (b"", "line 1, column 1", "empty"),
        (b"hello", "line 1, column 1", "JSON"),
        (b"{\"messages\": [\n  {\"role\": \"user\",}]}", "line 2, column 19", "trailing comma"),
        (b"{\"messages\": [{\"role\": \"us", "line 1", "EOF"),
        (b"{\"prompt\": \"hi\"}", "line 1, column 1", "`messages`"),
        (b"[1, 2]", "line 1, column 2", "`role`"),
        (b"[] []", "line 1, column 4", "after the request"),
        (b"[\"\xff\"]", "line 1, column 3", "UTF-8"),
        (mixed, "line 2, column 1", "--format"),
        (broken_log, "line ", "JSON"),
    ];
    let state = fs::read("tests/stored/state-1.json").unwrap();
    for (input, place, cause) in inputs {
        let folder = folder(&[("bad.json", input), ("s", &state)]);
        for name in ["apply", "explain"] {
            run_in(&folder, &[name, "bad.json", "--state=s"], b"").assert_refused(&["bad.json", place, cause]);
        }
        assert_eq!(fs::read(folder.path().join("s")).unwrap(), state);
    }
}

#[test]
fn a_corrupt_or_newer_state_is_refused_and_kept() {
    let good = fs::read_to_string("tests/stored/state-1.json").unwrap();
    let states = [
        (good[..good.len() / 2].to_owned(), "corrupt state"),
        (good.replacen("\"version\":1", "\"version\":99", 1), "version 99"),
        (good.replacen("\"item\":", "\"item\":-", 1), "corrupt state"),
        (good.replacen("secateur-state", "other", 1), "not a Secateur state"),
    ];
    for (state, cause) in states {
        let folder = folder(&[("old.state", state.as_bytes())]);
        apply(&folder, &pi(&prunable()), "--state old.state").assert_refused(&["old.state", cause]);
        assert_eq!(fs::read_to_string(folder.path().join("old.state")).unwrap(), state);
    }
}

#[test]
fn bad_options_are_refused_by_name() {
    let folder = folder(&[("models.json5", b"{models: {a: {windw: 1}}}")]);
    for (options, words) in [
        ("--idle 5", "unit"),
        ("--now yesterday", "--now"),
        ("--format openai", "openai-chat"),
        ("--set tll=1h", "did you mean `ttl`?"),
        ("--set ttl=soon", "ttl=soon"),
        ("--set signed_thinking=strip", "\"drop\""),
        ("--policy thrifti", "did you mean `thrifty`?"),
        ("--policy missing.prune", "missing.prune"),
        ("--models models.json5", "models.json5: line 1"),
        ("--state missing/s", "missing/s"),
        ("--format codex", "standard input"),
    ] {
        apply(&folder, &pi(&prunable()), options).assert_refused(&[words]);
    }
    run_in(&folder, &["apply", "absent.json"], b"").assert_refused(&["absent.json"]);
}

#[test]
fn a_torn_last_line_is_passed_through_with_a_note() {
    for format in [Format::ClaudeCode, Format::Codex] {
        // Torn inside a character, too.
        let torn = &"{\"type\":\"é".as_bytes()[..10];
        let input = [&bytes(Writer::new(format), &prunable())[..], torn].concat();
        let output =
            command(Path::new(".")).args(["apply", "-", "--window=2000", "--idle=1h"]).write_stdin(input).unwrap();
        assert!(output.stdout.ends_with(torn) && output.stdout.len() < 5000);
        assert!(String::from_utf8(output.stderr).unwrap().contains("note: line 8 is not whole"));
    }
}

#[test]
fn a_conversation_cannot_steer_the_terminal() {
    const STEERS: &str = "\u{1b}]0;title\u{7}\u{9b}2J\u{202e}\r";
    let steps = [prompt(STEERS), call(STEERS, json!({"path": STEERS}), STEERS), say("Done.")];
    let input = bytes(Writer { model: STEERS, ..Writer::new(Format::Anthropic) }, &steps);
    let policy =
        br#"when model != "" { rule a { select results replace with "x" until path != tool or text == tool } }"#;
    let folder = folder(&[("p.prune", policy)]);
    for arguments in [&["explain"][..], &["explain", "--json"], &["apply"], &["apply", "--json"]] {
        // With colours forced, nothing is stripped on the way out.
        let mut command = command(folder.path());
        let ran =
            finish(command.env("CLICOLOR_FORCE", "1").args(arguments).args(["-", "-pp.prune"]).write_stdin(&input[..]));
        let shown = if arguments[0] == "apply" { ran.stderr } else { ran.stdout };
        assert!(shown.contains("title"), "{shown}");
        assert!(!shown.contains("\u{1b}]") && !shown.contains(['\u{7}', '\u{9b}', '\u{202e}', '\r']), "{shown:?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_closed_pipe_is_no_failure_and_a_full_disk_is_one() {
    use std::process::{Command, Stdio};
    let folder = folder(&[("chat.json", &pi(&prunable())), ("config.json", b"{}")]);
    let lines = [
        "apply chat.json --state=s",
        "explain chat.json",
        "explain chat.json --json",
        "policies",
        "check default",
        "import config.json",
        "completions zsh",
    ];
    for line in lines {
        let run = |stdout: Stdio| {
            let mut command = Command::new(env!("CARGO_BIN_EXE_secateur"));
            let output = command.args(line.split(' ')).current_dir(&folder).stdout(stdout).output().unwrap();
            (output.status.code(), String::from_utf8(output.stderr).unwrap())
        };
        let (status, message) = run(std::io::pipe().unwrap().1.into());
        assert!(status == Some(0) && !message.contains("error"), "{line}: {message}");
        let (status, message) = run(fs::File::create("/dev/full").unwrap().into());
        assert!(status == Some(2) && message.contains("standard output: No space left"), "{line}: {message}");
    }
    secateur::State::from_json(&fs::read(folder.path().join("s")).unwrap()).unwrap();
}

#[cfg(unix)]
#[test]
fn a_state_that_cannot_be_written_stays_whole_and_nothing_is_sent() {
    let state = fs::read("tests/stored/state-1.json").unwrap();
    let folder = folder(&[("chat.json", &pi(&prunable())), ("s", &state)]);
    // A limit on file size fails a write partway, as a full disk does.
    let script = "trap '' XFSZ; ulimit -f 1; exec \"$0\" apply chat.json --state=s --idle=1h --window=2000";
    let mut shell = assert_cmd::Command::new("sh");
    finish(shell.args(["-c", script, env!("CARGO_BIN_EXE_secateur")]).current_dir(&folder)).assert_refused(&["s: "]);
    assert_eq!(fs::read(folder.path().join("s")).unwrap(), state);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[cfg(unix)]
#[test]
fn runs_that_reach_one_state_by_different_paths_lose_no_record() {
    let folder = folder(&[]);
    fs::create_dir(folder.path().join("links")).unwrap();
    // The link is there before its target is.
    std::os::unix::fs::symlink("../real.state", folder.path().join("links/state")).unwrap();
    let run = |number: usize| {
        let path = ["links/state", "real.state"][number % 2];
        assert_eq!(apply(&folder, &pi(&[prompt(&format!("Task {number}."))]), &format!("--state {path}")).status, 0);
    };
    run(0);
    std::thread::scope(|scope| (1..24).for_each(|number| drop(scope.spawn(move || run(number)))));
    let state: Value = serde_json::from_slice(&fs::read(folder.path().join("real.state")).unwrap()).unwrap();
    assert_eq!(state["records"].as_array().unwrap().len(), 24);
    assert!(folder.path().join("links/state").is_symlink());
}
