//! The decisions item by item.

use oxc_index::{IndexVec, index_vec};
use serde::Serialize;

use super::Decisions;
use crate::evaluate::{Draft, ItemIndex, ItemName};

/// All that happened to one item.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct ItemAccount {
    pub item: ItemName,
    /// Present for a call or a result.
    pub tool: Option<String>,
    pub call_id: Option<String>,
    pub age: u32,
    pub size_before: usize,
    pub size_after: usize,
    pub outcomes: Vec<String>,
}

pub(super) fn accounts(draft: &Draft<'_>, decisions: &Decisions) -> Vec<ItemAccount> {
    let mut outcomes: IndexVec<ItemIndex, Vec<String>> = index_vec![Vec::new(); draft.items.len()];
    let mut add = |items: &[ItemName], outcome: String| {
        for item in items {
            if !outcomes[item.index].contains(&outcome) {
                outcomes[item.index].push(outcome.clone());
            }
        }
    };
    for (item, rule) in &draft.earlier_edits {
        add(&[draft.name(*item)], format!("edited earlier by {rule}"));
    }
    for rule in decisions.rules() {
        rule.edits.iter().for_each(|edit| add(&[edit.item], format!("edited by {}", rule.name)));
        rule.skipped.iter().for_each(|group| add(&group.items, format!("{} skipped: {}", rule.name, group.reason)));
        rule.withheld.iter().for_each(|group| add(&group.items, format!("{} withheld: {}", rule.name, group.reason)));
    }
    for group in decisions.protected.iter().chain(decisions.rules().flat_map(|rule| &rule.protected)) {
        add(&group.items, format!("protected as {}", group.reason));
    }
    let account = |(item, outcomes)| ItemAccount {
        item: draft.name(item),
        tool: draft.call(item).map(|call| call.tool.word().into_owned()),
        call_id: draft.call(item).map(|call| call.id.word().into_owned()),
        age: draft.age(item),
        size_before: draft.original_bulk(item).size,
        size_after: draft.bulk(item).size,
        outcomes,
    };
    outcomes.into_iter_enumerated().map(account).collect()
}
