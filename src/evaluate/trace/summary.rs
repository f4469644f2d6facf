//! The decisions in one line.

use std::fmt;

use super::{Decision, Decisions, Group, RuleDecision, Verdict};
use crate::base::wording::{counted, grouped};
use crate::language::program::CHARS_PER_TOKEN;

impl fmt::Display for Decisions {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = vec![match (self.new_edits, self.earlier_edits) {
            (0, 0) => format!("nothing pruned: {}", self.why_not()),
            (0, _) => format!("nothing new pruned: {}", self.why_not()),
            (edits, _) => format!("pruned {} ({})", counted(edits, "item"), self.edits_by_rule()),
        }];
        if self.earlier_edits > 0 {
            parts.push(format!("{} kept", counted(self.earlier_edits, "earlier edit")));
        }
        if self.redacted > 0 {
            parts.push(format!("{} redacted by guards", counted(self.redacted, "text")));
        }
        if self.thinking_dropped > 0 {
            parts.push(format!("{} dropped", counted(self.thinking_dropped, "thinking block")));
        }
        if self.new_edits + self.earlier_edits > 0 {
            let [before, after] =
                [self.size_before, self.size_after].map(|size| grouped(size as f64 / CHARS_PER_TOKEN));
            parts.push(format!("about {before} -> {after} tokens"));
        }
        let mut withheld: Vec<Group> = Vec::new();
        for group in self.rules().flat_map(|rule| &rule.withheld) {
            group.items.iter().for_each(|item| Group::add(&mut withheld, &group.reason, *item));
        }
        for mut group in withheld {
            group.items.sort_unstable();
            group.items.dedup();
            parts.push(format!("withheld for {}: {}", counted(group.items.len(), "item"), group.reason));
        }
        out.write_str(&parts.join("; "))
    }
}

impl Decisions {
    /// Each item counts for the last rule that edited it.
    fn edits_by_rule(&self) -> String {
        let mut seen = foldhash::HashSet::default();
        let rules: Vec<&RuleDecision> = self.rules().collect();
        let counts =
            rules.iter().rev().map(|rule| (rule, rule.edits.iter().filter(|edit| seen.insert(edit.item)).count()));
        let mut parts: Vec<String> =
            counts.filter(|(_, count)| *count > 0).map(|(rule, count)| format!("{} {count}", rule.name)).collect();
        parts.reverse();
        parts.join(", ")
    }

    fn why_not(&self) -> String {
        if self.repeated {
            return "this request is already recorded, so no rule ran".to_owned();
        }
        let mut reasons: Vec<String> = Vec::new();
        for decision in &self.steps {
            let reason = match decision {
                Decision::When(gate) if !gate.verdict.holds => gate.verdict.deciding_reasons(),
                Decision::Rule(rule) if rule.matched > 0 => format!("{}: {}", rule.name, rule.why_not()),
                _ => continue,
            };
            if !reasons.contains(&reason) {
                reasons.push(reason);
            }
        }
        match reasons.as_slice() {
            [] if self.steps.is_empty() => "no rule ran".to_owned(),
            [] => "no rule selected anything".to_owned(),
            _ => reasons.join("; "),
        }
    }
}

impl Verdict {
    /// The reasons that point the way the verdict went.
    pub fn deciding_reasons(&self) -> String {
        let deciding = self.reasons.iter().filter(|reason| reason.holds == self.holds);
        deciding.map(|reason| reason.text.as_str()).collect::<Vec<_>>().join(", ")
    }
}

impl RuleDecision {
    /// Why a rule made no edit.
    pub fn why_not(&self) -> String {
        if let Some(verdict) = self.only_if.as_ref().or(self.until.as_ref().filter(|_| self.withheld.is_empty())) {
            verdict.deciding_reasons()
        } else if self.matched == 0 {
            "nothing selected".to_owned()
        } else if !self.withheld.is_empty() {
            "withheld".to_owned()
        } else if let Some(group) = self.skipped.first() {
            format!("skipped, as {}", group.reason)
        } else if !self.protected.is_empty() {
            format!("protected as {}", self.protected.iter().map(|group| &*group.reason).collect::<Vec<_>>().join(", "))
        } else {
            "nothing left to change".to_owned()
        }
    }
}
