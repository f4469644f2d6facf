//! What the proxy does when the provider refuses a request.

use axum::http::{StatusCode, header};
use serde_json::json;

use crate::agent::{Agent, CLEARED, MESSAGES, Scene};
use crate::harness::{post, send};
use crate::provider::gzip;
use crate::secrets::{GUARDS, SECRET, shows};

fn refusal(message: &str) -> (StatusCode, String) {
    (StatusCode::BAD_REQUEST, json!({"error": {"message": message}}).to_string())
}

fn sent_texts(scene: &Scene, from: usize) -> Vec<String> {
    scene.provider.seen()[from..].iter().map(|request| String::from_utf8_lossy(request.body()).into_owned()).collect()
}

#[test]
fn a_refused_edit_is_taken_back_and_not_made_again() {
    let scene = Scene::new();
    let proxy = scene.eager_proxy(&[]);
    let mut agent = Agent::after(3, &proxy);
    scene.provider.plan(refusal("That will not do."));
    agent.take(&proxy.post(MESSAGES, agent.body()));
    proxy.logged("took it without the new edits");
    agent.take(&proxy.post(MESSAGES, agent.body()));
    let cleared: Vec<_> = sent_texts(&scene, 2).iter().map(|body| body.matches(CLEARED).count()).collect();
    assert_eq!(cleared, [1, 2, 1, 1]);
}

#[test]
fn an_edit_is_taken_back_although_its_first_sending_met_a_rate_limit() {
    let scene = Scene::new();
    let proxy = scene.eager_proxy(&[]);
    let mut agent = Agent::after(2, &proxy);
    scene.provider.plan(StatusCode::TOO_MANY_REQUESTS);
    assert_eq!(proxy.post(MESSAGES, agent.body()).status(), 429);
    scene.provider.plan(refusal("That will not do."));
    agent.take(&proxy.post(MESSAGES, agent.body()));
    assert_eq!(Vec::from_iter(sent_texts(&scene, 2).iter().map(|body| body.contains(CLEARED))), [true, true, false]);
}

#[test]
fn a_refusal_with_another_cause_reaches_the_client_and_teaches_nothing() {
    let scene = Scene::new();
    let proxy = scene.eager_proxy(&[]);
    let mut agent = Agent::after(2, &proxy);
    [refusal("Your balance is low."), refusal("prompt is too long")].into_iter().for_each(|it| scene.provider.plan(it));
    let reply = proxy.post(MESSAGES, agent.body());
    assert_eq!(
        (reply.status(), reply.body().as_ref()),
        (StatusCode::BAD_REQUEST, refusal("Your balance is low.").1.as_bytes())
    );
    agent.take(&proxy.post(MESSAGES, agent.body()));
    assert_eq!((scene.provider.seen().len(), scene.count(CLEARED)), (5, 1));
}

#[test]
fn nothing_that_the_provider_has_not_seen_is_taken_back() {
    let scene = Scene::new();
    scene.write(
        "eager.prune",
        &format!("{} rule cut {{ select results | where not sent replace with head(9 chars) }}", GUARDS[0]),
    );
    let proxy = scene.eager_proxy(&[]);
    let body = Agent::after(1, &proxy).body().replace("Be brief.", SECRET);
    scene.provider.plan(refusal("That will not do."));
    assert_eq!(proxy.post(MESSAGES, body).status(), 400);
    assert_eq!((scene.provider.seen().len(), scene.count("confidential line"), scene.count(SECRET)), (2, 0, 0));
}

#[test]
fn a_request_that_was_too_long_is_sent_once_and_is_no_repeat() {
    let scene = Scene::new();
    let proxy = scene.eager_proxy(&[]);
    let agent = Agent::after(2, &proxy);
    let (status, body) = refusal("prompt is too long: 9 tokens > 8 maximum");
    scene.provider.plan((status, [(header::CONTENT_ENCODING, "gzip")], gzip(body.as_bytes())));
    assert_eq!(proxy.post(MESSAGES, agent.body()).body().as_ref(), gzip(body.as_bytes()));
    assert_eq!((proxy.report()["status"].as_u64(), scene.provider.seen().len()), (Some(400), 3));
    proxy.post(MESSAGES, agent.body());
    assert_eq!(proxy.report()["rules"], json!({"clear": 1}));
}

#[test]
fn thinking_that_was_signed_over_a_secret_goes_when_the_provider_says_so() {
    let scene = Scene::new();
    scene.write("guard.prune", GUARDS[0]);
    let unguarded = scene.proxy(&["--policy", "instructions", "--store", "other.db"]);
    let guarded = scene.proxy(&["--policy", "guard.prune"]);
    let mut agent = Agent::new();
    agent.asks_for_thought = true;
    let with_secret = |agent: &Agent| agent.body().replace("Confidential task.", SECRET);
    (0..10).for_each(|_| agent.take(&unguarded.post(MESSAGES, with_secret(&agent))));
    assert!(scene.count("signature") > 0);
    (0..3).for_each(|_| agent.take(&guarded.post(MESSAGES, with_secret(&agent))));
    let sent = sent_texts(&scene, 10);
    assert_eq!(Vec::from_iter(sent.iter().map(|body| body.contains("signature"))), [true, false, false, false]);
    assert!(!shows(sent.concat().as_bytes()));
}

#[test]
fn a_header_that_asks_for_a_summary_holds_new_edits_back() {
    let scene = Scene::new();
    let proxy = scene.eager_proxy(&[]);
    let mut agent = Agent::after(2, &proxy);
    for (name, value) in
        [("x-claude-code-request-class", "compaction"), ("x-codex-turn-metadata", r#"{"request_kind":"compaction"}"#)]
    {
        agent.take(&send(post(&proxy.url, MESSAGES).header(name, value).body(agent.body().into()).unwrap()));
        assert_eq!(scene.count(CLEARED), 0, "{name}");
    }
}
