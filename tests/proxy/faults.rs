//! A damaged store, a full disk, many large bodies, and clients that stall.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use crate::agent::{Agent, CLEARED, MESSAGES, Scene};
use crate::harness::{self, PATIENCE, Proxy, secateur, signal, wait_until};

pub const HEALTH: &str = "/_secateur/healthz";

pub fn stop(mut proxy: Proxy) {
    signal(&proxy.process, "TERM");
    wait_until(|| proxy.process.try_wait().unwrap().is_some());
}

#[test]
fn a_damaged_store_is_refused_or_reported_and_never_sent() {
    let scene = Scene::new();
    let (proxy, path) = (scene.eager_proxy(&["--store", "store"]), scene.home.path().join("store"));
    let agent = Agent::after(12, &proxy);
    stop(proxy);
    let good = std::fs::read(&path).unwrap();

    let mut changed = good.clone();
    let places = (0..good.len()).filter(|place| good[*place..].starts_with(CLEARED.as_bytes()));
    places.for_each(|place| changed[place + 1] = b'C');
    std::fs::write(&path, changed).unwrap();
    let proxy = scene.eager_proxy(&["--store", "store"]);
    assert_eq!((proxy.post(MESSAGES, agent.body()).status().as_u16(), scene.provider.seen().len()), (503, 12));
    assert_eq!(proxy.post(MESSAGES, Agent::new().body().replace("task", "chore")).status(), 200);
    assert_eq!(proxy.get(HEALTH), "degraded: the store is damaged\n");
    stop(proxy);

    std::fs::write(&path, [&good[..4096], &[0; 4096], &good[8192..]].concat()).unwrap();
    let arguments = ["serve", "--listen=127.0.0.1:0", "--store=store", "--upstream", &scene.provider.url];
    let output = secateur(scene.home.path()).args(arguments).output().unwrap();
    assert!(output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains("it is damaged"));
}

#[test]
fn a_full_disk_is_one_outage() {
    let scene = Scene::new();
    let mut command = Command::new("sh");
    command.args(["-c", "trap '' XFSZ; ulimit -f 400; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_secateur")]);
    command.args(["serve", "-p", "eager.prune", "--json", "--store", "store", "--upstream", &scene.provider.url]);
    let (proxy, mut agent) = (Proxy::spawn(command.current_dir(&scene.home).env("no_proxy", "*")), Agent::new());
    wait_until(|| agent.step(&proxy)["summary"].as_str().unwrap().starts_with("the store is down"));
    let cleared = scene.count(CLEARED);
    for _ in 0..20 {
        std::thread::sleep(std::time::Duration::from_millis(40));
        assert_eq!(proxy.get(HEALTH), "degraded: the store is down\n");
    }
    agent.step(&proxy);
    assert!(scene.count(CLEARED) >= cleared);
}

#[test]
fn bodies_wait_for_room_and_get_it_when_another_leaves() {
    let scene = Scene::new();
    let proxy = scene.eager_proxy(&[]);
    let announce = || {
        let mut stream = TcpStream::connect(proxy.url.trim_start_matches("http://")).unwrap();
        write!(
            stream,
            "POST {MESSAGES} HTTP/1.1\r\nhost: x\r\nexpect: 100-continue\r\ncontent-length: {}\r\n\r\n",
            400 << 20
        )
        .unwrap();
        stream
    };
    let is_asked_for_body =
        |stream: &mut TcpStream, wait| stream.set_read_timeout(Some(wait)).and_then(|()| stream.read(&mut [0])).is_ok();
    let mut first = announce();
    assert!(is_asked_for_body(&mut first, PATIENCE));
    let mut second = announce();
    assert!(!is_asked_for_body(&mut second, std::time::Duration::from_millis(300)));
    drop(first);
    assert!(is_asked_for_body(&mut second, PATIENCE));
}

#[test]
fn a_client_that_stalls_is_dropped_and_holds_up_no_shutdown() {
    let scene = Scene::new();
    let stall = |proxy: &Proxy| {
        ["host: x\r\n", "host: x\r\ncontent-length: 9\r\n\r\n{"].map(|rest| {
            let mut stream = TcpStream::connect(proxy.url.trim_start_matches("http://")).unwrap();
            write!(stream, "POST {MESSAGES} HTTP/1.1\r\n{rest}")
                .and_then(|()| stream.set_read_timeout(Some(PATIENCE)))
                .unwrap();
            stream
        })
    };
    let (patient, stopped) = (scene.proxy(&[]), scene.proxy(&[]));
    let (streams, _others) = (stall(&patient), stall(&stopped));
    harness::send(harness::post(&stopped.url, HEALTH).body("".into()).unwrap());
    stop(stopped);
    for mut stream in streams {
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
}
