//! The engine and its commands, tested from outside. One binary, because linking is slow.

// What the tests are built from.
mod conversation;
mod documents;
mod generate;
#[path = "../support/invariants.rs"]
mod invariants;
#[path = "../support/validator.rs"]
mod validator;

mod cases;
mod commands;
mod field_reports;
mod guarantees;
mod instructions;
mod layout;
mod limits;
mod logs;
mod openclaw;
mod policy_commands;
mod recorded;
mod sessions;
mod shapes;
mod stored;
mod strings;
mod validator_faults;
