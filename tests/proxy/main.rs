//! `secateur serve` as a process, between a client and a mock provider on loopback.
//!
//! The ignored tests need `redis-server`, `faketime` or the providers' SDKs; `.ci/proxy` installs those and runs them.

#![cfg(unix)]

// What the tests are built from. The engine's tests use the rest of the shared parts.
mod agent;
#[allow(dead_code)]
#[path = "../support/conversation.rs"]
mod conversation;
#[path = "../support/crowd.rs"]
mod crowd;
#[allow(dead_code)]
#[path = "../support/documents.rs"]
mod documents;
#[allow(dead_code)]
#[path = "../support/generate.rs"]
mod generate;
mod harness;
#[allow(dead_code)]
#[path = "../support/invariants.rs"]
mod invariants;
mod provider;
mod replies;
#[path = "../support/secrets.rs"]
mod secrets;
mod support_bot;
#[path = "../support/validator.rs"]
mod validator;

mod accounts;
mod clocks;
mod damage;
mod faults;
mod folders;
mod forwarding;
mod guards;
mod lasting;
mod launching;
mod look_alikes;
mod names;
mod networks;
mod operation;
mod probing;
mod refusals;
mod replicas;
mod running;
mod sdks;
mod signing;
mod version_2;
