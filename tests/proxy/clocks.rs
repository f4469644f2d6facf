//! Proxies whose clock is wrong, and stores that really were idle.

use std::process::Command;

use crate::accounts::stats;
use crate::agent::Scene;
use crate::faults::stop;
use crate::harness::{Proxy, secateur};
use crate::replicas::Redis;
use crate::support_bot::{OPTIONS, User, kept, long, proxy, scene};

/// `faketime` would stand between the proxy and its signals, so it is only asked for its library.
fn proxy_in(days: i32, scene: &Scene, store: &str) -> Proxy {
    let library = Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).output().unwrap().stdout;
    let mut command = secateur(scene.home.path());
    command.env("LD_PRELOAD", str::from_utf8(&library).unwrap().trim()).env("FAKETIME", format!("{days:+}d"));
    command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1").env("NO_FAKE_STAT", "1").env("FAKE_UTIME", "0");
    Proxy::spawn(command.args(["serve", "--upstream", &scene.provider.url, "--store", store]).args(OPTIONS))
}

fn a_wrong_clock_costs_nothing(store: &str) {
    let (scene, mut silent, mut active) = (scene(), User::new(), User::new());
    let file = silent.says(&proxy(&scene, store), &long("silent")).file(0);
    let other_file = active.says(&proxy(&scene, store), &long("active")).file(0);
    for days in [4000, 4000, -4000, 45, 0] {
        let running = proxy_in(days, &scene, store);
        assert_eq!(active.says(&running, "Go on.").file(0), other_file);
        stop(running);
    }
    assert_eq!(silent.says(&proxy(&scene, store), "Go on.").file(0), file);
    assert!(file.exists() && other_file.exists());
    assert_eq!(kept(&scene, "logs").concat().lines().count(), 8);
    let accounts = stats(&scene, &["--store", store]);
    assert!(accounts["requests"] == 8 && accounts["conversations"].as_array().unwrap().len() == 2);
}

#[test]
#[ignore = "needs faketime"]
fn a_wrong_clock_deletes_nothing() {
    a_wrong_clock_costs_nothing("store");
}

#[test]
#[ignore = "needs faketime and redis-server"]
fn a_wrong_clock_deletes_nothing_in_redis() {
    a_wrong_clock_costs_nothing(&Redis::start().url);
}

#[test]
#[ignore = "needs faketime"]
fn a_new_store_does_not_vouch_for_the_clock() {
    let scene = scene();
    let file = User::new().says(&proxy(&scene, "store"), &long("Hello")).file(0);
    (0..2).for_each(|_| stop(proxy_in(4000, &scene, "other")));
    assert!(file.exists() && kept(&scene, "logs").len() == 1);
}

#[test]
#[ignore = "needs faketime"]
fn what_really_was_idle_goes_a_day_after_the_next_start() {
    let scene = scene();
    User::new().says(&proxy(&scene, "store"), &long("Hello"));
    // Nor does what a clock in the future has dated stay until then.
    User::new().says(&proxy_in(4000, &scene, "store"), &long("Later"));
    stop(proxy(&scene, "store"));
    let left_after = |days| {
        stop(proxy_in(days, &scene, "store"));
        let store = rusqlite::Connection::open(scene.home.path().join("store")).unwrap();
        let records: u32 = store.query_one("SELECT count(*) FROM records", [], |row| row.get(0)).unwrap();
        [records as usize, kept(&scene, "logs").len(), kept(&scene, "kept").len()]
    };
    assert_eq!([left_after(40), left_after(41)], [[2; 3], [0; 3]]);
}
