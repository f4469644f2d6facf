//! The policy in force, compiled again when its files change.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::locked;
use crate::language::disabled_rules;
use crate::language::guard::Guard;
use crate::prune::Policy;

pub(crate) struct PolicySource {
    pub compile: Box<dyn Fn() -> Result<Policy, String> + Send + Sync>,
    /// A file that the parameters come from.
    pub config: Option<PathBuf>,
}

pub(super) struct LivePolicy {
    current: Mutex<Arc<Policy>>,
    source: PolicySource,
    watch: Mutex<FileWatch>,
}

#[derive(Default)]
struct FileWatch {
    stamps: Vec<Option<(SystemTime, u64)>>,
    /// Why the files do not compile. The remedy may lie in a file that is not yet watched, so
    /// until they do, every look compiles them.
    failure: Option<String>,
}

impl LivePolicy {
    pub fn new(policy: Policy, source: PolicySource) -> Self {
        warn_of(&policy);
        let live = Self { current: Mutex::new(Arc::new(policy)), source, watch: Mutex::default() };
        locked(&live.watch).stamps = live.stamps();
        live
    }

    pub fn current(&self) -> Arc<Policy> {
        Arc::clone(&locked(&self.current))
    }

    fn stamps(&self) -> Vec<Option<(SystemTime, u64)>> {
        let stamp = |path: &PathBuf| {
            let file = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
            Some((file.modified().ok()?, file.len()))
        };
        self.current().files.iter().chain(&self.source.config).map(stamp).collect()
    }

    pub fn refresh(&self) {
        let (mut watch, stamps) = (locked(&self.watch), self.stamps());
        if stamps == watch.stamps && watch.failure.is_none() {
            return;
        }
        // Taken before the files are read, so that a change meanwhile is seen next time.
        watch.stamps = stamps;
        match (self.source.compile)().and_then(|policy| with_every_guard(policy, &self.current())) {
            Ok(policy) => {
                let policy = Arc::new(policy);
                *locked(&self.current) = Arc::clone(&policy);
                watch.failure = None;
                tracing::info!("reloaded the policy {}", policy.name);
                warn_of(&policy);
            }
            Err(failure) if watch.failure.as_ref() == Some(&failure) => {}
            Err(failure) => {
                tracing::warn!("the changed policy cannot be used, so the old one stays\n{failure}");
                watch.failure = Some(failure);
            }
        }
    }
}

/// A file that is being written is empty or cut short for a while, and may compile all the same. So no
/// reload takes a guard away. A guard is still there if its rule's name or its regex is.
fn with_every_guard(new: Policy, old: &Policy) -> Result<Policy, String> {
    let is_kept = |old: &&Guard| {
        new.program.guards.iter().any(|new| new.rule == old.rule || new.pattern.source() == old.pattern.source())
    };
    match old.program.guards.iter().find(|guard| !is_kept(guard)) {
        Some(lost) => Err(format!("it lacks the guard `{}`; to do without a guard, restart the proxy", lost.rule)),
        None => Ok(new),
    }
}

fn warn_of(policy: &Policy) {
    policy.waiting_guards().for_each(|warning| tracing::warn!("{warning}"));
    let disabled = disabled_rules(&policy.program.instructions, false);
    if disabled.len() == policy.program.rules().len() {
        tracing::warn!("the policy is disabled: no rule can run, so requests only keep their earlier edits");
    } else if !disabled.is_empty() {
        tracing::warn!("the policy is disabled in part: {} can never run", disabled.join(", "));
    }
}
