//! The policy in force, compiled again when its files change.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::locked;
use super::log::Log;
use crate::Policy;
use crate::language::program::{Node, Step, Term};

pub(crate) struct PolicySource {
    pub compile: Box<dyn Fn() -> Result<Policy, String> + Send + Sync>,
    /// A file that the parameters come from.
    pub config: Option<PathBuf>,
}

pub(super) struct LivePolicy {
    current: Mutex<Arc<Policy>>,
    source: PolicySource,
    watch: Mutex<Watch>,
    log: Log,
}

#[derive(Default)]
struct Watch {
    stamps: Vec<Option<(SystemTime, u64)>>,
    /// Why the files do not compile. The remedy may lie in a file that is not yet watched, so
    /// until they do, every look compiles them.
    failure: Option<String>,
}

impl LivePolicy {
    pub fn new(policy: Policy, source: PolicySource, log: Log) -> Self {
        warn_of(&policy, &log);
        let live = Self { current: Mutex::new(Arc::new(policy)), source, watch: Mutex::default(), log };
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
        match (self.source.compile)() {
            Ok(policy) => {
                let policy = Arc::new(policy);
                *locked(&self.current) = Arc::clone(&policy);
                watch.failure = None;
                self.log.info(&format!("reloaded the policy {}", policy.name));
                warn_of(&policy, &self.log);
            }
            Err(failure) if watch.failure.as_ref() == Some(&failure) => {}
            Err(failure) => {
                self.log.warn(&format!("the changed policy has errors, so the old one stays\n{failure}"));
                watch.failure = Some(failure);
            }
        }
    }
}

fn warn_of(policy: &Policy, log: &Log) {
    let mut disabled = Vec::new();
    gather_disabled(&policy.program.steps, false, &mut disabled);
    if disabled.len() == policy.program.rules().len() {
        log.warn("the policy is disabled: no rule can run, so requests only keep their earlier edits");
    } else if !disabled.is_empty() {
        log.warn(&format!("the policy is disabled in part: {} can never run", disabled.join(", ")));
    }
}

fn gather_disabled<'p>(steps: &'p [Step], shut: bool, names: &mut Vec<&'p str>) {
    for step in steps {
        match step {
            Step::When { condition, body, .. } => gather_disabled(body, shut || is_always(condition, false), names),
            Step::Rule(rule) if shut || rule.only_if.as_ref().is_some_and(|gate| is_always(gate, false)) => {
                names.push(&rule.name);
            }
            Step::Rule(_) => {}
        }
    }
}

/// Whether the parameters alone give a condition this value.
fn is_always(condition: &Term, value: bool) -> bool {
    match (&*condition.node, value) {
        (Node::Boolean(constant), _) => *constant == value,
        (Node::Not(inner), _) => is_always(inner, !value),
        (Node::All(parts), false) | (Node::Any(parts), true) => parts.iter().any(|part| is_always(part, value)),
        (Node::All(parts) | Node::Any(parts), _) => parts.iter().all(|part| is_always(part, value)),
        _ => false,
    }
}
