//! The engine and its commands, tested from outside. One binary, because linking is slow.

#[path = "../support/validator.rs"]
mod validator;
mod validator_faults;
