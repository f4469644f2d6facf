//! What `docs/architecture.md` says of the source is true.

use std::fs;
use std::path::PathBuf;

use regex::Regex;

fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// The folders, in the order of the guide's first table.
fn stages() -> Vec<String> {
    let guide = fs::read_to_string("docs/architecture.md").unwrap();
    captures(r"(?m)^\| `(\w+)/` \|", guide.split("\n## ").next().unwrap())
}

/// Each file of a stage, without its comments and its unit tests.
fn sources(stage: &str) -> Vec<(PathBuf, String)> {
    let files = walkdir::WalkDir::new(format!("src/{stage}")).into_iter().map(|entry| entry.unwrap().into_path());
    let left_out = Regex::new(r"(?m)^\s*//.*|^#\[cfg\(.*test.*\)\]\nmod tests \{(?s:.*)").unwrap();
    let code =
        |path: PathBuf| (path.clone(), left_out.replace_all(&fs::read_to_string(path).unwrap(), "").into_owned());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).map(code).collect()
}

/// The paths that lead out of the allowed stages. A name from the crate's root could come from any.
fn forbidden_imports(code: &str, depth: usize, allowed: &[String]) -> Vec<String> {
    let root = format!(r"(?:\bcrate::|(?:super::){{{depth}}})(\w+|\{{|\*)");
    captures(&root, code).into_iter().filter(|first| !allowed.contains(first)).collect()
}

#[test]
fn the_guide_lists_all_that_is_in_src() {
    let mut listed = [stages(), vec!["lib.rs".to_owned(), "main.rs".to_owned()]].concat();
    let mut found: Vec<_> = fs::read_dir("src").unwrap().map(|entry| entry.unwrap().file_name()).collect();
    listed.sort();
    found.sort();
    assert_eq!(found, listed.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn each_stage_uses_only_those_above_it() {
    let stages = stages();
    for (index, stage) in stages.iter().enumerate() {
        for (path, code) in sources(stage) {
            let depth = path.iter().count() - 1 - usize::from(path.ends_with("mod.rs"));
            let forbidden = forbidden_imports(&code, depth, &stages[..=index]);
            assert!(forbidden.is_empty(), "{} uses {forbidden:?}", path.display());
        }
    }
}

#[test]
fn no_spelling_hides_an_import() {
    let allowed = ["json".to_owned()];
    for code in ["use crate::cli::x;", "crate::Policy::load()", "use crate::{json, cli};", "use super::super::cli;"] {
        assert_eq!(forbidden_imports(code, 2, &allowed).len(), 1, "{code}");
    }
    assert!(forbidden_imports("use crate::json::Json; use super::Sibling;", 2, &allowed).is_empty());
}

#[test]
fn only_one_place_calls_the_evaluator() {
    let all = stages().into_iter().flat_map(|stage| sources(&stage));
    let calls = Regex::new(r"[^.\w ]evaluate\(|[^n] evaluate\(").unwrap();
    let callers: Vec<_> = all.filter(|(_, code)| calls.is_match(code)).map(|(path, _)| path).collect();
    assert_eq!(callers, [PathBuf::from("src/prune/policy.rs")]);
}

/// The stages that a feature switches on. The binary's commands differ with the features, so `cli/` has gates inside.
const HOSTS: [&str; 3] = ["lsp", "proxy", "cli"];

/// The conditions on a feature, and the exemptions for dead code that come with them.
fn gates(code: &str) -> Vec<String> {
    captures(r#"(\bcfg(?:_attr)?!?\s*\([^\]{;]*\bfeature\s*=|\bdead_code\b)"#, code)
}

#[test]
fn no_stage_below_the_hosts_has_a_feature_gate() {
    for stage in stages().iter().filter(|stage| !HOSTS.contains(&stage.as_str())) {
        for (path, _) in sources(stage) {
            // Unit tests count too, so the whole file is read.
            let gates = gates(&fs::read_to_string(&path).unwrap());
            assert!(gates.is_empty(), "{} has {gates:?}", path.display());
        }
    }
}

#[test]
fn no_spelling_hides_a_gate() {
    for code in [
        r#"#[cfg(feature = "cli")]"#,
        "#[cfg(all(\n    test,\n    not(feature = \"cli\")\n))]",
        r#"#![cfg_attr(feature="cli", inline)]"#,
        r#"if cfg!(feature = "cli") {}"#,
        "#[allow(dead_code)]",
    ] {
        assert_eq!(gates(code).len(), 1, "{code}");
    }
    assert!(gates("#[cfg(unix)] let feature = 1;").is_empty());
}
