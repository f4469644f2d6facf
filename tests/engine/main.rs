//! The engine and its commands, tested from outside. One binary, because linking is slow.

// What the tests are built from.
#[path = "../support/conversation.rs"]
mod conversation;
#[path = "../support/crowd.rs"]
mod crowd;
#[path = "../support/documents.rs"]
mod documents;
#[path = "../support/generate.rs"]
mod generate;
#[path = "../support/invariants.rs"]
mod invariants;
#[path = "../support/secrets.rs"]
mod secrets;
#[path = "../support/validator.rs"]
mod validator;

mod analysis;
mod architecture;
mod cases;
mod client_messages;
mod commands;
mod editor;
mod facts;
mod fences;
mod field_reports;
mod guarantees;
mod guards;
mod instructions;
mod layout;
mod limits;
mod logs;
mod look_alikes;
mod openclaw;
mod parts;
mod policy_commands;
mod policy_tests;
mod recorded;
mod sessions;
mod shapes;
mod slots;
mod stored;
mod strings;
mod stuck;
mod text_functions;
mod thrifty;
mod user_words;
mod validator_faults;
