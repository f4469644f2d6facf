//! `secateur stats`, against a provider that keeps a cache and a bill of its own.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use serde_json::{Value, json};

use crate::agent::{MESSAGES, Scene};
use crate::harness::{self, Proxy, secateur};

/// Clears the older half of the results once, in the middle of the run.
pub const ONE_ROUND: &str =
    "rule clear { select results | where age >= 4 replace with \"[cleared]\" only if count(results) == 10 }";

/// Claude Sonnet 4.5's cache: an entry for the system prompt, and one for each whole request.
#[derive(Default)]
pub struct Till {
    entries: Vec<Vec<Value>>,
    pub dollars: f64,
}

/// The provider bills texts and arguments, and not the JSON around them. So a right estimate can be near exact.
fn billed_chars(part: &Value) -> usize {
    match part {
        Value::String(text) => text.len(),
        Value::Array(parts) => parts.iter().map(billed_chars).sum(),
        _ if part["type"] == "tool_use" => part["input"].to_string().len(),
        _ => part.get("content").or(part.get("text")).map_or(0, billed_chars),
    }
}

pub fn billing_provider() -> (String, Arc<Mutex<Till>>) {
    let till = Arc::<Mutex<Till>>::default();
    let shared = Arc::clone(&till);
    let bill = async move |body: Bytes| {
        let (request, mut till): (Value, _) = (serde_json::from_slice(&body).unwrap(), shared.lock().unwrap());
        let parts: Vec<_> =
            [&request["system"]].into_iter().chain(request["messages"].as_array().unwrap()).cloned().collect();
        let tokens = |parts: &[Value]| parts.iter().map(billed_chars).sum::<usize>() / 4;
        let read =
            till.entries.iter().filter(|entry| parts.starts_with(entry)).map(|entry| tokens(entry)).max().unwrap_or(0);
        let written = tokens(&parts) - read;
        till.dollars += (0.1 * read as f64 + 1.25 * written as f64) * 3e-6;
        till.entries.extend([parts[..1].to_vec(), parts]);
        json!({"usage": {"input_tokens": 0, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}})
            .to_string()
    };
    (harness::serve(Router::new().fallback(bill)), till)
}

/// An agent that reads these pages, one on each step.
pub fn read_pages(url: &str, pages: impl IntoIterator<Item = usize>) {
    let mut messages = vec![json!({"role": "user", "content": "Read."})];
    for (step, page) in pages.into_iter().map(Some).chain([None]).enumerate() {
        let (system, marker) = ("Be brief. ".repeat(800), json!({"type": "ephemeral"}));
        let body =
            json!({"model": "claude-sonnet-4-5", "cache_control": marker, "system": system, "messages": messages});
        assert_eq!(harness::send(harness::post(url, MESSAGES).body(format!("{body:#}").into()).unwrap()).status(), 200);
        let output = format!("A line of page {page:?}, with the key sk_live_1. ").repeat(200);
        messages.extend([
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": format!("t{step}"), "name": "read", "input": {"page": page}}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": format!("t{step}"), "content": output}]}),
        ]);
    }
}

/// Returns the bill, once the proxy has written every request down.
pub fn through_proxy(scene: &Scene, policy: &str, options: &[&str], pages: &[usize]) -> (f64, Proxy) {
    let (url, till) = billing_provider();
    scene.write("policy.prune", policy);
    let proxy = Proxy::start(scene.home.path(), &url, &[&["-p", "policy.prune", "--json"], options].concat());
    read_pages(&proxy.url, pages.iter().copied());
    (0..=pages.len()).for_each(|_| drop(proxy.report()));
    let dollars = till.lock().unwrap().dollars;
    (dollars, proxy)
}

fn unpruned_bill(pages: &[usize]) -> f64 {
    let (url, till) = billing_provider();
    read_pages(&url, pages.iter().copied());
    till.lock().unwrap().dollars
}

pub fn stats(scene: &Scene, options: &[&str]) -> Value {
    let output = secateur(scene.home.path()).args(["stats", "--json"]).args(options).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

#[track_caller]
pub fn assert_near(found: &Value, expected: f64, share: f64) {
    assert!((found.as_f64().unwrap() / expected - 1.0).abs() <= share, "{found} is not {expected}");
}

#[test]
fn both_bills_are_known_from_either_one() {
    let sliding = "rule clear { select results | where age >= 3 replace with \"[cleared]\" }";
    let cut = "rule cut { select results | where not sent replace with head(3000 chars) }";
    let pages = Vec::from_iter(0..40);
    let baseline = unpruned_bill(&pages);
    for policy in [ONE_ROUND, sliding, cut] {
        let scene = Scene::new();
        let (pruned, _) = through_proxy(&scene, policy, &[], &pages);
        through_proxy(&scene, policy, &["--shadow"], &pages);
        let [real, shadow] = [stats(&scene, &[]), stats(&scene, &["--shadow"])];
        assert_eq!([&real["requests"], &real["days"][0]["requests"], &shadow["conversations"][0]["requests"]], [41; 3]);
        assert_eq!(
            [&real["measured"], &shadow["measured"], &real["models"][0]["model"]],
            ["cost", "baseline_cost", "claude-sonnet-4-5"]
        );
        assert_near(&real["cost"], pruned, 1e-9);
        assert_near(&shadow["baseline_cost"], baseline, 1e-9);
        // The other bill of each pair is an estimate. It is judged by the saving, which is what a user reads.
        assert_near(&real["saved"], baseline - pruned, 0.01);
        assert_near(&shadow["saved"], baseline - pruned, 0.01);
    }
}

#[test]
fn a_loss_is_shown_as_a_loss_and_no_edit_as_no_difference() {
    let scene = Scene::new();
    let (_, proxy) = through_proxy(&scene, ONE_ROUND, &[], &Vec::from_iter(0..10));
    let text = String::from_utf8(secateur(scene.home.path()).arg("stats").output().unwrap().stdout).unwrap();
    assert!(text.starts_with("lost about $0.0") && text.contains("unpruned (estimated)"), "{text}");
    let metrics = proxy.get("/_secateur/metrics");
    let metric = metrics.lines().find_map(|line| line.strip_prefix("secateur_baseline_cost_dollars_total ")).unwrap();
    assert_near(&stats(&scene, &[])["baseline_cost"], metric.parse().unwrap(), 1e-9);

    through_proxy(&scene, ONE_ROUND, &["--store", "other"], &[0, 1, 2]);
    assert_eq!(stats(&scene, &["--store", "other"])["saved"], 0.0);
    assert_eq!(stats(&scene, &["--since", "2100-01-01"])["requests"], 0);
}

#[test]
fn a_call_that_only_fetches_a_pruned_result_again_is_charged() {
    let (scene, once) = (Scene::new(), Vec::from_iter(0..20));
    // Page 9 is still there, so reading it again is the agent's own idea.
    through_proxy(&scene, ONE_ROUND, &[], &[&once[..12], &[1, 9], &once[12..]].concat());
    let account = stats(&scene, &[]);
    assert_eq!(account["repeated_calls"], 1);
    assert_near(&account["baseline_cost"], unpruned_bill(&[&once[..12], &[9], &once[12..]].concat()), 0.02);
}
