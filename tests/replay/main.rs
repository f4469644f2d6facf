//! The commands that replay logs: `test`, `review`, `diff` and `simulate`.
#![cfg(feature = "cli")]

mod diff;
mod money;
mod shipped;
mod simulate;
mod snapshots;
mod workspace;
