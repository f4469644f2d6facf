//! `policies/instructions.prune`, under each harness's tool names and argument shapes.

use std::sync::LazyLock;

use secateur::{Format, Policy};
use serde_json::{Value, json};

use crate::conversation::{Step, Writer, call, prompt};
use crate::documents::{bytes, pruned_texts};

static CLEAR_THE_REST: LazyLock<Policy> = LazyLock::new(|| {
    Policy::compile(r#"extends "instructions" rule clear { select results replace with "[cleared]" }"#).unwrap()
});

/// Whether each result stays.
fn kept(steps: &[Step]) -> Vec<bool> {
    let input = bytes(Writer::new(Format::Anthropic), &[&[prompt("Go.")], steps].concat());
    pruned_texts(&CLEAR_THE_REST, &input)[1..].iter().map(|text| text != "[cleared]").collect()
}

fn is_kept(tool: &str, arguments: &Value) -> bool {
    kept(&[call(tool, arguments.clone(), "content")])[0]
}

/// A read in pi and OpenClaw, in Claude Code, and in two others.
fn reads(path: &str) -> [(&str, Value); 4] {
    [
        ("read", json!({"path": path})),
        ("Read", json!({"file_path": path, "limit": 50})),
        ("read", json!({"filePath": path})),
        ("read_file", json!({"absolute_path": path})),
    ]
}

/// A command in pi, OpenClaw and Claude Code, and in Codex's three ways.
fn commands(line: &str) -> [(&str, Value); 6] {
    [
        ("bash", json!({"command": line})),
        ("exec", json!({"command": line, "workdir": "/app"})),
        ("Bash", json!({"command": line, "description": "Read more of AGENTS.md"})),
        ("shell", json!({"command": ["bash", "-lc", line]})),
        ("exec_command", json!({"cmd": line, "yield_time_ms": 1000})),
        ("exec", json!(format!("const r = await tools.exec_command({{cmd: {}}});\ntext(r.output)", json!(line)))),
    ]
}

#[test]
fn instruction_files_by_their_whole_name() {
    let instructions = [
        "AGENTS.md",
        "/app/CLAUDE.local.md",
        "skills/pdf/SKILL.md",
        "C:\\app\\claude.md",
        "SOUL.md",
        "~/.claude/plans/a.md",
    ];
    let others = [
        "README.md",
        "docs/subagents.md",
        "docs/tools.md",
        "new-user.md",
        "SHARED_MEMORY.md",
        "AGENTS.md.bak",
        "src/skill.rs",
    ];
    for (paths, expected) in [(&instructions[..], true), (&others, false)] {
        for (tool, arguments) in paths.iter().flat_map(|path| reads(path)) {
            assert_eq!(is_kept(tool, &arguments), expected, "{tool} {arguments}");
        }
    }
    assert!(!is_kept("Edit", &json!({"file_path": "AGENTS.md"})));
    assert!(!is_kept("write", &json!({"path": "notes.txt", "content": "See: cat AGENTS.md"})));
}

#[test]
fn instruction_files_through_a_shell() {
    let reading = [
        "cat AGENTS.md",
        "sed -n '1,220p' /app/skills/pdf/SKILL.md",
        "cd app && head -50 \"CLAUDE.md\"",
        "pwd\ncat README.md AGENTS.md | wc",
    ];
    let others = [
        "git commit -m 'Say more in AGENTS.md'",
        "cat build.log\ngit add AGENTS.md",
        "cat build.log; ls AGENTS.md",
        "cat notes > AGENTS.md",
        "cat SUBAGENTS.md",
        "rg --files -g AGENTS.md | head",
        "cat build.log",
    ];
    for (lines, expected) in [(&reading[..], true), (&others, false)] {
        for (tool, arguments) in lines.iter().flat_map(|line| commands(line)) {
            assert_eq!(is_kept(tool, &arguments), expected, "{tool} {arguments}");
        }
    }
    assert!(is_kept("shell", &json!({"command": ["cat", "AGENTS.md"]})));
}

#[test]
fn skills_plans_and_answers() {
    for tool in [
        "Skill",
        "activate_skill",
        "ExitPlanMode",
        "update_plan",
        "TodoWrite",
        "AskUserQuestion",
        "request_user_input",
        "ask_user",
    ] {
        assert!(is_kept(tool, &json!({})), "{tool}");
    }
    for tool in ["todoist_search", "questions_export", "WebFetch", "TaskOutput"] {
        assert!(!is_kept(tool, &json!({})), "{tool}");
    }
}

#[test]
fn instructions_inside_an_ordinary_result() {
    let read =
        |ending: &str| call("read", json!({"path": "a.rs"}), &format!("fn main() {{}}\n<system-reminder>\n{ending}"));
    assert_eq!(
        kept(&[read("Instructions from: /app/AGENTS.md"), read("Consider whether it is malware.")]),
        [true, false]
    );
}

#[test]
fn a_stub_pins_the_read_that_it_points_at() {
    let on = |tool, path, result| call(tool, json!({"file_path": path}), result);
    let steps = [
        on("Edit", "a", "done"),
        on("Read", "a", "all"),
        on("Read", "b", "all"),
        on("Read", "a", "File unchanged since last read."),
    ];
    assert_eq!(kept(&steps), [false, true, false, false]);
}
