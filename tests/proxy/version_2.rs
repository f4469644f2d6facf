//! What release 0.2 stored, before conversations had names of their own.

use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::accounts::stats;
use crate::support_bot::{User, kept, proxy, scene};

#[test]
fn a_store_of_version_2_goes_on_with_its_edits_its_name_and_its_files() {
    let (scene, packed) = (scene(), include_bytes!("../stored/version-2/store.db.gz"));
    let [store, logs, archive] = ["store", "logs", "kept"].map(|name| scene.home.path().join(name));
    std::io::copy(&mut flate2::read::GzDecoder::new(&packed[..]), &mut fs::File::create(&store).unwrap()).unwrap();
    // They would have expired by now.
    let renewal = "UPDATE records SET expiry = unixepoch('now', '+30 days') * 1000; UPDATE accounts SET time = unixepoch() * 1000";
    rusqlite::Connection::open(&store).unwrap().execute_batch(renewal).unwrap();
    let (name, recording) = ("ccc1adf22b06", include_str!("../stored/version-2/recording.jsonl"));
    let folder = archive.join(format!("secateur-{name}"));
    fs::create_dir_all(&folder).and_then(|()| fs::create_dir(&logs)).unwrap();
    fs::write(logs.join(format!("secateur-{name}.jsonl")), recording).unwrap();
    let (folder, yesterday) = (fs::File::open(folder).unwrap(), SystemTime::now() - Duration::from_hours(24));
    folder.set_modified(yesterday - Duration::from_hours(24)).unwrap();
    assert_eq!(stats(&scene, &["--store", "store"])["requests"], 3);

    let last: Value = serde_json::from_str(recording.lines().last().unwrap()).unwrap();
    let sent: Value = serde_json::from_str(include_str!("../stored/version-2/sent.json")).unwrap();
    let mut user = User { messages: last["request"]["messages"].as_array().unwrap().clone(), ..User::new() };
    let (mut twin, running) = (user.clone(), proxy(&scene, "store"));
    user.says(&running, "More.").says(&running, "Thanks.");
    assert_eq!(user.sent["messages"].as_array().unwrap()[..5], sent["messages"].as_array().unwrap()[..]);
    assert_eq!(Vec::from_iter(&user.names), [name]);
    assert_eq!(kept(&scene, "logs")[0].lines().count(), 5);
    assert!(folder.metadata().unwrap().modified().unwrap() > yesterday);

    twin.messages.truncate(3);
    assert!(twin.says(&running, "Something else.").names.is_disjoint(&user.names));
}
