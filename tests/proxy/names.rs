//! Each conversation has one name, and no two have the same.

use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::accounts::stats;
use crate::faults::{HEALTH, stop};
use crate::harness::{self, KEY, wait_until};
use crate::replicas::Redis;
use crate::support_bot::{User, kept, long, proxy, scene};

/// Users take turns on two replicas. They share three requests, and then each has a secret.
fn users_stay_apart(store: &str) {
    let differences: [fn(&mut User, &'static str); 4] = [
        |_, _| {},
        |user, name| user.system = format!("Help {name}."),
        |user, name| user.key = format!("key-of-{name}"),
        |user, name| user.id = Some(name),
    ];
    let (scene, names) = (scene(), ["alice", "bruno", "chloe"]);
    let replicas = [(); 2].map(|()| proxy(&scene, store));
    for (round, differ) in differences.into_iter().enumerate() {
        let mut users = names.map(|_| User::new());
        users.iter_mut().zip(names).for_each(|(user, name)| differ(user, name));
        for (step, text) in ["Hello.", "Billing.", "Yes."].into_iter().enumerate() {
            users.iter_mut().for_each(|user| _ = user.says(&replicas[step % 2], text));
        }
        for (user, name) in users.iter_mut().zip(names) {
            user.says(&replicas[1], &long(name)).says(&replicas[0], "Thanks.");
            // Users who are alike in everything may swap names until they part.
            assert!(round == 0 || user.names.len() == 1, "{:?}", user.names);
        }
    }
    for folder in ["logs", "kept"] {
        let owners =
            kept(&scene, folder).into_iter().map(|text| names.iter().filter(|name| text.contains(**name)).count());
        // A later round repeats the first one's requests, and so gets its placeholders.
        assert_eq!(Vec::from_iter(owners), vec![1; if folder == "logs" { 12 } else { 3 }]);
    }
    let accounts = stats(&scene, &["--store", store]);
    assert_eq!(
        Vec::from_iter(accounts["conversations"].as_array().unwrap().iter().map(|one| &one["requests"])),
        [5; 12]
    );
}

fn one_conversation_has_one_name(store: &str) {
    let (scene, mut user) = (scene(), User::new());
    let first = proxy(&scene, store);
    assert_eq!([user.writes("Hello.").sends(&first, 529), user.sends(&first, 200)], [529, 200]);
    for step in 0..4 {
        // Each of these proxies is killed.
        user.system = format!("It is {step} o'clock.");
        user.says(&proxy(&scene, store), &long(&format!("step{step}")));
        user.system += " Or later.";
        assert_eq!([user.sends(&first, 500), user.sends(&first, 200)], [500, 200]);
    }
    (user.key, user.system) = ("rotated".to_owned(), "It is a new day.".to_owned());
    user.says(&first, "Thanks.");
    assert_eq!([user.names.len(), kept(&scene, "logs").len(), kept(&scene, "kept").len()], [1; 3]);
}

#[test]
fn users_who_open_alike_stay_apart() {
    users_stay_apart("store");
}

#[test]
fn a_name_outlasts_retries_restarts_and_new_system_prompts() {
    one_conversation_has_one_name("store");
}

#[test]
#[ignore = "needs redis-server"]
fn the_same_holds_in_redis() {
    users_stay_apart(&Redis::start().url);
    one_conversation_has_one_name(&Redis::start().url);
}

#[test]
#[ignore = "needs redis-server"]
fn a_name_outlasts_an_outage() {
    let (scene, mut redis, mut user) = (scene(), Redis::start(), User::new());
    let first = proxy(&scene, &redis.url);
    user.says(&first, "Hello.").says(&first, "Billing.");
    redis.kill();
    user.says(&first, "Are you there?").says(&first, "Well?");
    redis.resume();
    wait_until(|| first.get(HEALTH) == "ok\n");
    stop(first);
    assert_eq!(user.says(&proxy(&scene, &redis.url), "Good.").names.len(), 1);
}

#[test]
#[ignore = "needs redis-server"]
fn a_request_that_an_outage_refused_finds_its_name_after_it() {
    let (scene, mut redis, mut user) = (scene(), Redis::start(), User::new());
    user.says(&proxy(&scene, &redis.url), "Hello.").says(&proxy(&scene, &redis.url), "Billing.");
    let other = proxy(&scene, &redis.url);
    redis.kill();
    assert_eq!(user.writes("Well?").sends(&other, 200), 503);
    redis.resume();
    wait_until(|| other.get(HEALTH) == "ok\n");
    assert_eq!((user.sends(&other, 200), user.names.len()), (200, 1));
}

#[test]
fn a_retry_or_a_rewind_takes_no_one_elses_name() {
    let (scene, mut waiting, mut hasty) = (scene(), User::new(), User::new());
    let proxy = proxy(&scene, "store");
    hasty.says(&proxy, "Hello.");
    waiting.says(&proxy, "Hello.");
    assert_eq!([hasty.writes("Billing.").sends(&proxy, 529), hasty.sends(&proxy, 200)], [529, 200]);
    let mut other = User { system: "Help bruno.".to_owned(), ..User::new() };
    other.says(&proxy, "Hello.");
    hasty.messages.truncate(1);
    waiting.says(&proxy, "Shipping.");
    hasty.says(&proxy, "Returns.");
    assert!(other.says(&proxy, "Billing.").names.len() == 1 && other.names.is_disjoint(&hasty.names));
    assert_eq!(stats(&scene, &["--store", "store"])["conversations"].as_array().unwrap().len(), 4);
}

#[test]
fn where_it_is_unclear_who_goes_on_no_one_gets_the_name() {
    let (scene, names) = (scene(), ["alice", "bruno", "chloe"]);
    let (proxy, mut users) = (proxy(&scene, "store"), names.map(|_| User::new()));
    for (hour, text) in ["Hello.", "Billing.", "Yes."].into_iter().enumerate() {
        for (user, name) in users.iter_mut().zip(names) {
            user.system = format!("Help {name}. It is {hour} o'clock.");
            user.says(&proxy, text);
        }
    }
    assert!(kept(&scene, "logs").iter().all(|text| names.iter().filter(|name| text.contains(**name)).count() == 1));
}

#[test]
fn a_system_message_tells_users_of_the_chat_api_apart() {
    let scene = scene();
    let proxy = proxy(&scene, "store");
    let name = |user: &str, length: usize| {
        let turns = [("system", user), ("user", "Hello."), ("assistant", "I see."), ("user", "Billing.")];
        let messages = turns.map(|(role, content)| json!({"role": role, "content": content}));
        let body = json!({"model": "gpt-4o", "messages": messages[..length]}).to_string();
        harness::send(harness::post(&proxy.url, "/v1/chat/completions").body(body.into()).unwrap());
        proxy.report()["conversation"].clone()
    };
    let [first, second] = [2, 4].map(|length| ["alice", "bruno"].map(|user| name(user, length)));
    assert!(first == second && first[0] != first[1]);
}

#[test]
fn a_fork_keeps_its_files_alive_and_keeps_the_name_only_of_a_user_with_an_id() {
    for (id, names) in [(None, 2), (Some("alice"), 1)] {
        let (scene, mut user) = (scene(), User { id, ..User::new() });
        let proxy = proxy(&scene, "store");
        user.says(&proxy, "Hello.").says(&proxy, &long("contract")).clone().says(&proxy, "A side request.");
        let folder = std::fs::File::open(user.file(2).parent().unwrap()).unwrap();
        folder.set_modified(SystemTime::now() - Duration::from_hours(29 * 24)).unwrap();
        assert_eq!(user.says(&proxy, "Go on.").names.len(), names);
        assert!(folder.metadata().unwrap().modified().unwrap() > SystemTime::now() - Duration::from_hours(24));
    }
}

#[test]
fn no_credential_is_stored() {
    let scene = scene();
    let proxy = proxy(&scene, "store");
    User::new().says(&proxy, "Hello.").says(&proxy, "Billing.");
    stop(proxy);
    let store = String::from_utf8_lossy(&std::fs::read(scene.home.path().join("store")).unwrap()).into_owned();
    assert!(store.contains("waiting/") && !store.contains(KEY));
}
