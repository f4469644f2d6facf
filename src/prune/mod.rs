//! The library's front door, and the one call that every host makes: [`Policy::decide`].

mod builder;
mod opening;
mod policy;
mod pruned;
mod pruner;

pub use builder::{PolicyBuilder, format_policy};
pub use policy::Policy;
pub use pruned::Pruned;
pub use pruner::Pruner;
