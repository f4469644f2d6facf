//! The parts of a policy that a set of logs or tests never exercised.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use crate::evaluate::trace::{Decision, Decisions};
use crate::language::program::Program;
use crate::session::Lookup;

#[derive(Default)]
pub(crate) struct Coverage {
    /// The rules that edited something, and the protections that held something.
    matched: BTreeSet<Arc<str>>,
    /// Each condition of a `when` that was tested, and whether it ever held.
    gates: BTreeMap<Arc<str>, bool>,
    budgets_unmet: BTreeMap<Arc<str>, usize>,
    lookups: Vec<Lookup>,
}

#[derive(Serialize)]
pub(crate) struct Gaps {
    /// No rule edited anything.
    pub edited_nothing: bool,
    pub rules_never_matched: Vec<Arc<str>>,
    pub protections_never_matched: Vec<Arc<str>>,
    pub never_held: Vec<Arc<str>>,
    pub never_known: Vec<Arc<str>>,
    /// For each budget, the requests that were still over it.
    pub budgets_unmet: BTreeMap<Arc<str>, usize>,
}

impl Coverage {
    pub fn observe(&mut self, decisions: &Decisions) {
        for decision in &decisions.steps {
            match decision {
                Decision::When(gate) => {
                    *self.gates.entry(Arc::clone(&gate.condition)).or_default() |= gate.verdict.holds
                }
                Decision::Rule(rule) => {
                    self.matched.extend((!rule.edits.is_empty()).then(|| Arc::clone(&rule.name)));
                    if rule.unmet.is_some() {
                        *self.budgets_unmet.entry(Arc::clone(&rule.name)).or_default() += 1;
                    }
                }
            }
        }
        let protections = decisions.protected.iter().filter(|group| !group.items.is_empty());
        self.matched.extend(protections.map(|group| Arc::clone(&group.reason)));
        Lookup::merge(&mut self.lookups, &decisions.lookups);
    }

    pub fn merge(&mut self, other: Self) {
        self.matched.extend(other.matched);
        other.gates.into_iter().for_each(|(gate, held)| *self.gates.entry(gate).or_default() |= held);
        other.budgets_unmet.into_iter().for_each(|(rule, count)| *self.budgets_unmet.entry(rule).or_default() += count);
        Lookup::merge(&mut self.lookups, &other.lookups);
    }

    /// A policy's tests answer only for its `own` rules and protections.
    pub fn gaps(self, program: &Program, only_own: bool) -> Gaps {
        let is_gap = |(name, is_own): &(&Arc<str>, bool)| !self.matched.contains(*name) && (*is_own || !only_own);
        let rules = program.rules().into_iter().map(|rule| (&rule.name, rule.is_own));
        let protections = program.protections.iter().map(|protection| (&protection.name, protection.is_own));
        let edited_nothing = !rules.clone().any(|(name, _)| self.matched.contains(name));
        let never_held =
            self.gates.iter().filter(|(_, held)| !**held && edited_nothing).map(|(gate, _)| Arc::clone(gate));
        let never_known = self.lookups.iter().filter(|lookup| !lookup.known && !only_own);
        Gaps {
            edited_nothing,
            rules_never_matched: rules.filter(is_gap).map(|(name, _)| Arc::clone(name)).collect(),
            protections_never_matched: protections.filter(is_gap).map(|(name, _)| Arc::clone(name)).collect(),
            never_held: never_held.collect(),
            never_known: never_known.map(|lookup| Arc::clone(&lookup.name)).collect(),
            budgets_unmet: self.budgets_unmet,
        }
    }
}
