//! `diff`.

use crate::workspace::{CLEAR, Session, Workspace};

fn workspace() -> Workspace {
    let workspace = Workspace::new();
    workspace.write(
        "logs/one.jsonl",
        Session::new("gpt-5.5").call("read", "", "order_81734").steps(3).call("open", "order_81734", ""),
    );
    workspace.write("clear.prune", CLEAR);
    workspace
}

#[test]
fn the_summary_comes_first_and_has_the_change_in_saving_and_misses() {
    let workspace = workspace();
    let ran = workspace.run("diff default clear.prune logs");
    assert_eq!(ran.status, 1);
    let words: Vec<String> =
        ran.out.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(words[0], "edits differ in 1 of 1 log");
    assert!(
        words.contains(&"misses 0 1 +1".to_owned()) && words.contains(&"edits by clear 0 3 +3".to_owned()),
        "{}",
        ran.out
    );
    assert!(
        words.iter().any(|line| line.starts_with("net saving 0.0% ")) && ran.out.contains("+    clear: #1 read"),
        "{}",
        ran.out
    );
    assert_eq!(workspace.names_in("."), ["clear.prune", "logs"]);
}

#[test]
fn a_policy_that_is_only_reworded_does_not_differ() {
    let workspace = workspace();
    workspace
        .write("reworded.prune", "when total > 0 { rule wipe { select results | where sent replace with \"gone\" } }");
    assert_eq!(workspace.run("diff clear.prune reworded.prune logs").status, 0);
}

#[test]
fn markdown_keeps_names_inside_its_code_block() {
    let workspace = workspace();
    workspace.write("logs/a\n```\n# b.jsonl", Session::new("gpt-5.5").steps(3));
    let comment = workspace.run("diff default clear.prune logs --markdown").out;
    assert!(
        comment.starts_with("**Secateur: edits differ in 2 of 2 logs**") && comment.contains("| misses | 0 | 1 | +1 |"),
        "{comment}"
    );
    assert_eq!(comment.lines().filter(|line| line.trim_start().starts_with("```")).count(), 2);
}
