//! Replicas that share a real Redis server, which each test starts for itself.

use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::agent::{Agent, CLEARED, MESSAGES, Scene};
use crate::harness::{signal, wait_until};
use crate::lasting::{long_conversation, race};

pub struct Redis {
    pub url: String,
    port: String,
    folder: TempDir,
    process: Option<Child>,
}

impl Redis {
    pub fn start() -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        let url = format!("redis://:hunter2@127.0.0.1:{port}");
        let mut redis = Self { url, port, folder: TempDir::new().unwrap(), process: None };
        redis.resume();
        redis
    }

    pub fn resume(&mut self) {
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--port", &self.port, "--requirepass", "hunter2"]);
        command.args(["--appendonly", "yes", "--appendfsync", "always"]);
        self.process = Some(command.current_dir(&self.folder).stdout(Stdio::null()).spawn().unwrap());
        wait_until(|| self.ask::<String>(&["PING"]).is_ok());
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).unwrap();
        }
    }

    pub fn ask<T: redis::FromRedisValue>(&self, words: &[&str]) -> redis::RedisResult<T> {
        redis::cmd(words[0]).arg(&words[1..]).query(&mut redis::Client::open(&*self.url)?.get_connection()?)
    }

    /// Those of the records.
    fn keys(&self) -> Vec<String> {
        let keys = self.ask::<Vec<String>>(&["KEYS", "secateur:records:*"]).unwrap();
        keys.into_iter().filter(|key| !key.ends_with(".all")).collect()
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_long_conversation_under_both_policies() {
    for policy in ["default", "thrifty"] {
        long_conversation(policy, &Redis::start().url);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_crowd_shares_one_server() {
    crate::look_alikes::play_crowds(2, || {
        let redis = Redis::start();
        (redis.url.clone(), redis)
    });
}

#[test]
#[ignore = "needs redis-server"]
fn the_first_writer_wins() {
    race(&Redis::start().url);
}

#[test]
#[ignore = "needs redis-server"]
fn in_an_outage_it_replays_from_memory_and_makes_no_new_edit() {
    let (scene, mut redis) = (Scene::new(), Redis::start());
    let proxy = scene.eager_proxy(&["--store", &redis.url]);
    let mut agent = Agent::after(3, &proxy);

    redis.kill();
    assert!(!proxy.logged("the store is down").contains("hunter2"));
    for _ in 0..2 {
        assert_eq!(agent.step(&proxy)["outcome"], "replayed");
        assert_eq!(scene.count(CLEARED), 1);
    }
    assert_eq!(proxy.get("/_secateur/healthz"), "degraded: the store is down\n");

    redis.resume();
    wait_until(|| redis.keys().len() == 5);
    assert_eq!(agent.step(&proxy)["outcome"], "pruned");
    assert_eq!(scene.count(CLEARED), 4);
}

#[test]
#[ignore = "needs redis-server"]
fn a_write_that_lands_after_its_timeout_is_overruled() {
    let (scene, redis) = (Scene::new(), Redis::start());
    let proxy = scene.eager_proxy(&["--store", &redis.url]);
    let agent = Agent::after(3, &proxy);

    redis.ask::<()>(&["CLIENT", "PAUSE", "60000", "WRITE"]).unwrap();
    assert_eq!(agent.clone().step(&proxy)["outcome"], "replayed");
    redis.ask::<()>(&["CLIENT", "UNPAUSE"]).unwrap();
    let has_edits = |key: &&String| redis.ask::<String>(&["GET", key]).unwrap().contains(CLEARED);
    wait_until(|| redis.keys().len() == 4 && redis.keys().iter().filter(has_edits).count() == 1);

    agent.clone().step(&scene.eager_proxy(&["--store", &redis.url]));
    assert_eq!(scene.count(CLEARED), 1);
}

#[test]
#[ignore = "needs redis-server"]
fn a_request_that_was_refused_in_an_outage_finds_its_edits_after_it() {
    let (scene, redis) = (Scene::new(), Redis::start());
    let mut agent = Agent::after(3, &scene.eager_proxy(&["--store", &redis.url]));
    let fresh = scene.eager_proxy(&["--store", &redis.url, "--set", "note=other"]);

    signal(redis.process.as_ref().unwrap(), "STOP");
    let refusal = fresh.post(MESSAGES, agent.body());
    assert!(
        refusal.status() == 503 && refusal.headers().contains_key("retry-after") && scene.provider.seen().len() == 3
    );
    signal(redis.process.as_ref().unwrap(), "CONT");
    agent.step(&fresh);
    assert_eq!((scene.count(CLEARED), scene.count("other")), (1, 1));
}

#[test]
#[ignore = "needs redis-server"]
fn records_are_renewed_by_use_and_restored_from_memory() {
    let (scene, redis) = (Scene::new(), Redis::start());
    let start = |note| scene.eager_proxy(&["--store", &redis.url, "--set", note]);
    let mut agent = Agent::after(3, &start("note=first"));
    redis.keys().iter().for_each(|key| redis.ask::<()>(&["EXPIRE", key, "1000"]).unwrap());
    let proxy = start("note=first");
    agent.step(&proxy);
    let days: Vec<u32> =
        redis.keys().iter().map(|key| (redis.ask::<u32>(&["TTL", key]).unwrap() + 600) / 86_400).collect();
    assert_eq!(days, [30; 4]);

    redis.ask::<()>(&["FLUSHALL"]).unwrap();
    agent.step(&proxy);
    agent.step(&start("note=second"));
    assert_eq!((scene.count("first"), scene.count("second")), (3, 1));
}

#[test]
#[ignore = "needs redis-server"]
fn a_record_of_another_format_version_is_reported_and_not_misread() {
    let (scene, redis) = (Scene::new(), Redis::start());
    let agent = Agent::after(3, &scene.eager_proxy(&["--store", &redis.url]));
    for key in redis.keys() {
        let newer = redis.ask::<String>(&["GET", &key]).unwrap().replace("\"version\":3", "\"version\":4");
        redis.ask::<()>(&["SET", &key, &newer]).unwrap();
    }
    let proxy = scene.eager_proxy(&["--store", &redis.url]);
    assert_eq!(proxy.post(MESSAGES, agent.body()).status(), 503);
    proxy.logged("a record has format version 4, and this release reads up to version 3");
}

#[test]
#[ignore = "needs redis-server"]
fn records_of_version_1_keep_applying() {
    let ((scene, rows), redis) = (crate::lasting::scene_of_version_1(), Redis::start());
    for (history, record) in rows {
        redis.ask::<()>(&["SET", &format!("secateur:records:{history}"), str::from_utf8(&record).unwrap()]).unwrap();
    }
    crate::lasting::continue_version_1(&scene, &["--store", &redis.url]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_server_that_comes_back_empty_gets_all_that_memory_holds() {
    let (scene, redis) = (Scene::new(), Redis::start());
    let proxy = scene.eager_proxy(&["--store", &redis.url]);
    let mut agent = Agent::after(4, &proxy);
    redis.ask::<()>(&["FLUSHALL"]).unwrap();
    wait_until(|| redis.keys().len() == 4);
    agent.step(&scene.eager_proxy(&["--store", &redis.url, "--set", "note=other"]));
    assert_eq!((scene.count(CLEARED), scene.count("other")), (2, 1));
    assert_eq!(crate::accounts::stats(&scene, &["--store", &redis.url])["requests"], 1);
}

#[test]
#[ignore = "needs redis-server"]
fn in_an_outage_nothing_goes_out_that_the_policy_would_hide() {
    for (action, status) in
        [(r#"/confidential/ with "x""#, 503), (r#"with "[{tool}]""#, 503), ("with head(100 chars)", 200)]
    {
        let (scene, mut redis) = (Scene::new(), Redis::start());
        scene.write("eager.prune", &format!("rule new {{ select results | where not sent replace {action} }}"));
        let proxy = scene.eager_proxy(&["--store", &redis.url]);
        let agent = Agent::after(2, &proxy);
        redis.kill();
        assert_eq!(proxy.post(MESSAGES, agent.body()).status(), status, "{action}");
    }
}
