//! `check`, `fmt`, `policies` and `completions`.

use std::fs;

use crate::commands::{folder, run, run_in};

const UNTIDY: &[u8] = b"let  a=1 # one\r\nparam b=a\r\n";

#[test]
fn check_tells_findings_from_bad_usage() {
    let folder = folder(&[("good.prune", UNTIDY), ("warns.prune", b"let a = 1"), ("bad.prune", b"\nparam a = lenght")]);
    let status = |arguments: &[&str]| run_in(&folder, &[&["check"], arguments].concat(), b"").status;
    assert_eq!([status(&["good.prune", "warns.prune"]), status(&["--strict", "warns.prune"])], [0, 1]);
    assert_eq!([status(&["bad.prune", "good.prune"]), status(&["bad.prune", "absent.prune"])], [1, 2]);
    let error = &run_in(&folder, &["check", "--json", "bad.prune"], b"").json()["policies"][0]["errors"][0];
    assert_eq!(format!("{} {}:{}", error["code"], error["line"], error["column"]), "\"E005\" 2:11");
    let applied = run_in(&folder, &["apply", "-", "--policy=bad.prune"], b"[]");
    assert_eq!((applied.status, applied.stdout.as_str()), (1, ""));
}

#[test]
fn extends_counts_from_the_file_and_takes_a_shared_base_once() {
    let folder =
        folder(&[("left.prune", b"extends \"default\" set ttl = 1h"), ("right.prune", b"extends \"default\"")]);
    let path = folder.path().join("both.prune");
    fs::write(&path, "extends \"left.prune\" extends \"right.prune\"").unwrap();
    let ran = run_in(".", &["apply", "-", "--idle=6m", "--policy", path.to_str().unwrap()], b"[]");
    assert!(ran.stderr.contains("idle 6m is under ttl 1h"), "{ran:?}");
}

#[test]
fn fmt_rewrites_only_what_parses_and_only_when_asked() {
    let folder = folder(&[("a.prune", UNTIDY), ("bad.prune", b"let  a =")]);
    let read = |name| fs::read(folder.path().join(name)).unwrap();
    assert_eq!(run_in(&folder, &["fmt", "--check", "a.prune"], b"").status, 1);
    assert_eq!(read("a.prune"), UNTIDY);
    assert_eq!(run_in(&folder, &["fmt", "bad.prune", "a.prune"], b"").status, 1);
    assert_eq!([read("a.prune"), read("bad.prune")], [&b"let a = 1 # one\r\nparam b = a\r\n"[..], b"let  a ="]);
    assert_eq!(run_in(&folder, &["fmt", "--check", "a.prune"], b"").status, 0);
    assert_eq!(run_in(&folder, &["fmt", "-"], UNTIDY).stdout.as_bytes(), read("a.prune"));
    run_in(&folder, &["fmt", "absent.prune"], b"").assert_refused(&["absent.prune"]);
}

#[test]
fn every_built_in_policy_is_listed_tidy_and_good_as_a_file() {
    let (table, listed) = (run(&["policies"]).stdout, run(&["policies", "--json"]).json());
    for policy in listed["policies"].as_array().unwrap() {
        let name = policy["name"].as_str().unwrap();
        let source = run(&["policies", name]).stdout;
        assert!(table.contains(name) && policy["description"] != "");
        assert_eq!(source, fs::read_to_string(format!("policies/{name}.prune")).unwrap());
        assert_eq!(secateur::format_policy(name, &source).unwrap(), source);
        // A built-in policy's regexes are compiled only when used, but a copy's are checked.
        secateur::Policy::compile(&source).unwrap();
    }
    run(&["policies", "langchain"]).assert_refused(&["peers/langchain"]);
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = run(&["completions", shell]).stdout;
        assert!(script.contains("explain") && script.contains("idle"), "{shell}");
    }
    run(&["completions", "dos"]).assert_refused(&["bash"]);
}
