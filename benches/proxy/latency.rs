//! One conversation, a request at a time. Each is a new one, so each is evaluated and recorded on disk.

use std::path::Path;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, Bytes};
use http_body_util::BodyExt;

use crate::harness::{self, Client};
use crate::{Conversation, percentile, source, start_proxy};

const SIZES: [(&str, usize, usize); 4] =
    [("10 kB", 10_000, 400), ("1 MB", 1_000_000, 200), ("10 MB", 10_000_000, 40), ("100 MB", 100_000_000, 9)];
const RESULT_BYTES: usize = 5000;

/// Takes in the whole request, and then streams its answer in chunks.
async fn provider(mut body: Body) -> Body {
    while body.frame().await.is_some() {}
    let start = "data: {\"type\":\"message_start\",\"message\":{\"usage\":{\"input_tokens\":1000}}}\n\n";
    let events = [start, &"data: {\"type\":\"content_block_delta\",\"delta\":{\"text\":\"word\"}}\n\n".repeat(200)];
    Body::from_stream(Body::from(events.concat()).into_data_stream())
}

/// The time to the reply's first byte, and to its end.
async fn time(client: &Client, url: &str, body: Bytes) -> [Duration; 2] {
    let request = harness::post(url, "/v1/messages").body(body.into()).unwrap();
    let start = Instant::now();
    let mut response = client.request(request).await.unwrap();
    response.frame().await.unwrap().unwrap();
    let first = start.elapsed();
    assert_eq!(response.status(), 200);
    response.collect().await.unwrap();
    [first, start.elapsed()]
}

pub fn run(home: &Path) {
    let (direct, client) = (harness::serve(Router::new().fallback(provider)), harness::client());
    println!("Median milliseconds for a request");
    println!("policy   request   direct    proxy    added  added to first byte");
    for policy in ["default", "thrifty"] {
        let proxy = start_proxy(home, &direct, policy);
        for (label, size, requests) in SIZES {
            let mut times: [[Vec<Duration>; 2]; 2] = Default::default();
            let mut conversation = Conversation::new("");
            for request in 0..requests {
                // Growth would take a request well past its size, so conversations are replaced.
                if request == 0 || conversation.opening.len() > size + size / 10 {
                    conversation = Conversation::new(&format!("{policy} {label} {request}"));
                    while conversation.opening.len() + RESULT_BYTES / 2 < size {
                        conversation.add(&source(RESULT_BYTES));
                    }
                }
                conversation.add("ok");
                let body = Bytes::from(conversation.body());
                for (url, [first, whole]) in [&direct, &proxy.url].into_iter().zip(&mut times) {
                    let taken = harness::finish(time(&client, url, body.clone()));
                    first.push(taken[0]);
                    whole.push(taken[1]);
                }
            }
            let [[direct_first, direct], [first, whole]] =
                times.map(|way| way.map(|mut times| percentile(&mut times, 50)));
            let (added, added_first) = (whole - direct, first - direct_first);
            println!("{policy:8} {label:>7} {direct:8.2} {whole:8.2} {added:8.2} {added_first:20.2}");
        }
    }
}
