//! Judging a test's `expect` lines on a request as it is to be sent.

use crate::base::wording::printable;
use crate::evaluate::trace::reasons::shown;
use crate::evaluate::{Decisions, ItemName, Scope, Value};
use crate::language::program::{Operation, Term};
use crate::language::vocabulary::Function;

/// A request after the policy has run.
pub(super) struct Judge<'j> {
    pub scope: Scope<'j>,
    pub decisions: &'j Decisions,
    /// Why an item was not edited when it was new. A rule for new items does not try again.
    pub earlier_skips: &'j [(ItemName, String)],
}

impl Judge<'_> {
    /// `None` if the condition holds. Otherwise what it read, and what happened to the items that it names.
    pub fn evidence_against(&self, condition: &Term) -> Option<Vec<String>> {
        (!self.scope.truth(condition, None)).then(|| {
            let (mut values, mut fates) = (Vec::new(), Vec::new());
            self.gather(condition, &mut values, &mut fates);
            [values, fates].concat()
        })
    }

    fn gather(&self, term: &Term, values: &mut Vec<String>, fates: &mut Vec<String>) {
        let add = |list: &mut Vec<String>, line: String| {
            if !list.contains(&line) {
                list.push(line);
            }
        };
        if let Operation::Labelled { label, is_call, .. } = term.operation()
            && let Some((item, accounts)) = self.scope.labelled(label, *is_call).zip(self.decisions.items.as_ref())
        {
            let (outcomes, name) = (&accounts[item.index()].outcomes, self.scope.draft.name(item));
            let skip = self
                .earlier_skips
                .iter()
                .find(|(skipped, _)| (skipped.kind, skipped.number) == (name.kind, name.number));
            let fate = match skip {
                _ if !outcomes.is_empty() => outcomes.join(", "),
                Some((_, reason)) => format!("when it was new, {reason}"),
                None => "no rule touched it".to_owned(),
            };
            add(fates, format!("{label}{}: {fate}", if *is_call { ".call" } else { "" }));
        }
        // An operator's value follows from its parts'. That of a label or a function does not.
        let (is_shown, parts) = match term.operation() {
            Operation::Labelled { .. } | Operation::Call(Function::Size | Function::Count, _) => (true, Vec::new()),
            Operation::Call(_, arguments) => (true, vec![&arguments[0]]),
            operation => (operation.parts().is_empty(), operation.parts()),
        };
        if let Some(label) = term.label.as_ref().filter(|_| is_shown) {
            add(values, format!("{label} is {}", self.abridged(term)));
        }
        parts.into_iter().for_each(|part| self.gather(part, values, fates));
    }

    fn abridged(&self, term: &Term) -> String {
        /// Of each end.
        const BYTES: usize = 200;
        let quoted = |text: &str| printable(&serde_json::Value::from(text).to_string()).into_owned();
        match self.scope.value(term, None).ok() {
            Some(Value::Text(text)) if text.len() > 3 * BYTES => {
                let (start, end) = (text.floor_char_boundary(BYTES), text.ceil_char_boundary(text.len() - BYTES));
                format!("{} ... {}", quoted(&text[..start]), quoted(&text[end..]))
            }
            Some(Value::Text(text)) => quoted(&text),
            other => shown(other.as_ref(), term.kind),
        }
    }
}
