//! `secateur serve` as a process, between a client and a mock provider on loopback.
//!
//! The ignored tests need `redis-server` or the providers' SDKs; `.ci/proxy` installs those and runs them.

#![cfg(unix)]

mod agent;
mod forwarding;
mod harness;
mod lasting;
mod operation;
mod provider;
mod replicas;
mod replies;
mod sdks;
#[path = "../support/validator.rs"]
mod validator;
