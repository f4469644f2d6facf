//! A store that is damaged in one place, deleted, replaced or locked, and a recording that is cut short.

use std::fs;
use std::io::Write;

use rusqlite::Connection;

use crate::accounts::stats;
use crate::agent::Scene;
use crate::faults::{HEALTH, stop};
use crate::harness::wait_until;
use crate::replicas::Redis;
use crate::support_bot::{User, kept, long, proxy, scene};

const CUT: &str = "rule cut { select prompts | where not sent and length > 200 chars replace with head(50 chars) }";

fn database(scene: &Scene) -> Connection {
    Connection::open(scene.home.path().join("store")).unwrap()
}

/// `damage` spoils the record that holds the opening words.
fn a_damaged_opening_locks_no_one_out(store: &str, damage: impl Fn(&Scene)) {
    let (scene, mut first) = (scene(), User::new());
    scene.write("bot.prune", CUT);
    first.says(&proxy(&scene, store), &long("Hello")).says(&proxy(&scene, store), "Billing.");
    let opening = first.sent["messages"][0].clone();
    assert!(opening.to_string().len() < 100);

    damage(&scene);
    let (running, mut newcomer) = (proxy(&scene, store), User::new());
    assert_eq!(newcomer.says(&running, &long("Hello")).says(&running, "Shipping.").sent["messages"][0], opening);
    assert_eq!(running.get(HEALTH), "degraded: the store is damaged\n");
    damage(&scene);
    assert_eq!(first.says(&proxy(&scene, store), "Go on.").sent["messages"][0], opening);

    let running = proxy(&scene, store);
    assert_eq!(newcomer.says(&running, "Go on.").sent["messages"][0], opening);
    assert_eq!(running.get(HEALTH), "ok\n", "the record has been written again");
}

#[test]
fn a_damaged_opening_is_made_again() {
    for spoiled in ["replace(record, 'Hello', 'Jello')", "replace(record, 'version\":3', 'version\":9')", "7"] {
        let update = format!("UPDATE records SET record = {spoiled} WHERE instr(record, CAST('Hello' AS BLOB))");
        a_damaged_opening_locks_no_one_out("store", |scene| assert_eq!(database(scene).execute(&update, []), Ok(1)));
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_damaged_opening_is_made_again_in_redis() {
    let redis = Redis::start();
    a_damaged_opening_locks_no_one_out(&redis.url, |_| {
        let keys: Vec<String> = redis.ask(&["KEYS", "secateur:records:*"]).unwrap();
        let holds_it = |key: &&String| redis.ask::<String>(&["GET", key]).is_ok_and(|record| record.contains("Hello"));
        redis.ask::<()>(&["SET", keys.iter().find(holds_it).unwrap(), "spoiled"]).unwrap();
    });
}

#[test]
fn stats_leaves_out_only_the_damaged_accounts() {
    let scene = scene();
    User::new().says(&proxy(&scene, "store"), "Hello.");
    database(&scene).execute("INSERT INTO accounts VALUES (1, '{\"vers'), (1, 7), (1, NULL)", []).unwrap();
    let accounts = stats(&scene, &["--store", "store"]);
    assert_eq!([&accounts["requests"], &accounts["unreadable_requests"]], [1, 3]);
}

#[test]
fn a_deleted_store_is_made_again_from_memory() {
    for deleted in ["data", "data/store", "data/store-wal"] {
        let (scene, mut user) = (scene(), User::new());
        let (running, deleted) = (proxy(&scene, "data/store"), scene.home.path().join(deleted));
        let before = user.says(&running, "Hello.").says(&running, &long("before")).file(2);
        fs::remove_file(&deleted).or_else(|_| fs::remove_dir_all(&deleted)).unwrap();
        running.logged("was moved, deleted or replaced");
        let after = user.says(&running, &long("after")).file(4);
        stop(running);
        user.says(&proxy(&scene, "data/store"), "Go on.");
        assert_eq!(([user.file(2), user.file(4)], user.names.len()), ([before, after], 1));
    }
}

#[test]
fn a_store_can_be_moved_away_and_a_copy_put_in_its_place() {
    let (scene, mut early, mut late) = (scene(), User::new(), User::new());
    let [store, copy, moved] = ["store", "copy", "moved"].map(|name| scene.home.path().join(name));
    let first = proxy(&scene, "store");
    let file = early.says(&first, &long("early")).file(0);
    stop(first);
    fs::copy(&store, &copy).unwrap();

    // A suspended proxy still has the log of the file that is moved.
    let old = proxy(&scene, "store");
    late.says(&old, &long("late"));
    crate::harness::signal(&old.process, "STOP");
    fs::rename(&store, &moved).unwrap();
    let new = proxy(&scene, "store");
    User::new().says(&new, &long("new")).file(0);
    crate::harness::signal(&old.process, "CONT");
    old.logged("was moved, deleted or replaced");

    fs::rename(&copy, &store).unwrap();
    for running in [old, new] {
        running.logged("was moved, deleted or replaced");
        wait_until(|| running.get(HEALTH) == "ok\n");
        stop(running);
    }
    let last = proxy(&scene, "store");
    assert_eq!(early.says(&last, "Go on.").file(0), file);
    assert!(late.says(&last, "Go on.").file(0).exists());
}

#[test]
fn a_store_at_rest_is_all_in_its_file() {
    let (scene, mut user) = (scene(), User::new());
    let running = proxy(&scene, "store");
    let file = user.says(&running, &long("Hello")).file(0);
    wait_until(|| scene.home.path().join("store-wal").metadata().unwrap().len() == 0);
    fs::copy(scene.home.path().join("store"), scene.home.path().join("copy")).unwrap();
    assert_eq!(user.says(&proxy(&scene, "copy"), "Go on.").file(0), file);
}

#[test]
fn requests_go_on_while_another_holds_the_lock() {
    let (scene, mut user) = (scene(), User::new());
    let (running, suspended) = (proxy(&scene, "store"), database(&scene));
    let file = user.says(&running, &long("Hello")).says(&running, "Billing.").file(0);
    suspended.execute_batch("BEGIN IMMEDIATE").unwrap();
    for _ in 0..10 {
        assert_eq!(user.says(&running, "Well?").file(0), file);
    }
    assert_eq!(running.get(HEALTH), "degraded: the store is down\n");
    drop(suspended);
    wait_until(|| running.get(HEALTH) == "ok\n");
    assert!(user.says(&running, &long("Again")).file(24).exists() && user.names.len() == 1);
    assert_eq!(stats(&scene, &["--store", "store"])["requests"], 13);
}

#[test]
fn a_locked_recording_goes_on_in_a_second_file() {
    let (scene, mut user) = (scene(), User::new());
    let running = proxy(&scene, "store");
    user.says(&running, "Hello.");
    let log = scene.home.path().join(format!("logs/secateur-{}.jsonl", user.names.first().unwrap()));
    let suspended = fs::File::open(log).unwrap();
    suspended.lock().unwrap();
    user.says(&running, "Billing.");
    assert_eq!(Vec::from_iter(kept(&scene, "logs").iter().map(|log| log.lines().count())), [1, 1]);
}

#[test]
fn half_a_line_spoils_no_later_one() {
    let (scene, mut user) = (scene(), User::new());
    let running = proxy(&scene, "store");
    user.says(&running, "Hello.");
    let log = scene.home.path().join(format!("logs/secateur-{}.jsonl", user.names.first().unwrap()));
    fs::File::options().append(true).open(log).unwrap().write_all(br#"{"request":{"mess"#).unwrap();
    user.says(&running, "Billing.");
    let logs = kept(&scene, "logs");
    let requests = logs[0].lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    assert_eq!(Vec::from_iter(requests.map(|line| line["request"]["messages"].as_array().unwrap().len())), [1, 3]);
}
