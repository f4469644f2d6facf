//! The candidates for a selection. Most old items can never again matter to a rule unless they are edited.
//! So a draft that is carried from request to request examines each once, and then leaves it off the rule's list.

use std::ops::Range;

use crate::evaluate::{Draft, ItemIndex, Scope};
use crate::language::program::{ItemKind, Kinds, SlotNumber, Term};

/// So many of the newest items are always candidates, since to shortlist a short history costs more than it saves.
const NEWEST: usize = if cfg!(test) { 4 } else { 128 };

/// The items that a selection is taken from: some listed ones, and then all in a range.
#[derive(Clone)]
pub(crate) struct Among<'a> {
    listed: &'a [ItemIndex],
    range: Range<usize>,
    /// The first item that `except` counts.
    first_counted: usize,
    /// The user's text beside results is a candidate too.
    has_asides: bool,
}

impl Among<'_> {
    /// The items that the model reads, which are those since the server's last compaction.
    pub fn read(draft: &Draft<'_>) -> Self {
        let first = draft.items.raw.partition_point(|item| item.index < draft.first_read);
        Self { listed: &[], range: first..draft.items.len(), first_counted: first, has_asides: false }
    }

    /// All that goes to the provider.
    pub fn sent(draft: &Draft<'_>) -> Self {
        Self { listed: &[], range: 0..draft.items.len(), first_counted: 0, has_asides: true }
    }

    pub fn with_asides(&self) -> Self {
        Self { has_asides: true, ..self.clone() }
    }

    pub fn without_asides(&self) -> Self {
        Self { has_asides: false, ..self.clone() }
    }

    /// These items in place of the candidates so far.
    pub fn only<'l>(&self, listed: &'l [ItemIndex]) -> Among<'l> {
        Among { listed, range: 0..0, first_counted: self.first_counted, has_asides: self.has_asides }
    }

    /// Every item that `except` counts, however the candidates have been narrowed.
    pub fn widened(&self, draft: &Draft<'_>) -> Self {
        Self { listed: &[], range: self.first_counted..draft.items.len(), ..self.clone() }
    }

    /// Without the items before one.
    pub fn from(&self, first: ItemIndex) -> Self {
        let listed = &self.listed[self.listed.partition_point(|item| *item < first)..];
        Self { listed, range: self.range.start.max(first.index())..self.range.end, ..self.clone() }
    }

    pub fn contains(&self, item: ItemIndex) -> bool {
        self.range.contains(&item.index()) || self.listed.binary_search(&item).is_ok()
    }

    pub fn of_kinds(&self, draft: &Draft<'_>, kinds: Kinds) -> Vec<ItemIndex> {
        let is_wanted = |kind| kinds.has(kind) && (self.has_asides || kind != ItemKind::Aside);
        let mut items = Vec::with_capacity(self.listed.len() + self.range.len());
        let candidates = self.listed.iter().copied().chain(self.range.clone().map(ItemIndex::new));
        items.extend(candidates.filter(|item| is_wanted(draft.items[*item].kind)));
        items
    }
}

/// How many of a draft's items and changes a shortlist or a join's index has taken in.
#[derive(Default)]
pub(super) struct ViewPosition {
    items: usize,
    changes: usize,
}

impl ViewPosition {
    /// Moves on to the first `items` items. Returns those that are new to it or have changed, in order.
    pub fn advance(&mut self, draft: &Draft<'_>, items: usize) -> Vec<ItemIndex> {
        let changed = draft.changes[self.changes..].iter().flat_map(|message| draft.items_in(*message..*message + 1));
        let mut stale: Vec<ItemIndex> = changed.filter(|item| *item < self.items).collect();
        stale.sort_unstable();
        stale.dedup();
        stale.extend((self.items..items).map(ItemIndex::new));
        *self = Self { items, changes: draft.changes.len() };
        stale
    }
}

#[derive(Default)]
pub(crate) struct Shortlist {
    position: ViewPosition,
    listed: Vec<ItemIndex>,
}

impl Scope<'_> {
    /// The selection of a rule or a protection, less the items of earlier requests that cannot matter to that `owner`.
    /// `may_matter` can be false only if it will stay so until the item changes.
    pub(in crate::evaluate) fn select_shortlisted(
        &self,
        owner: SlotNumber,
        selection: &Term,
        among: &Among<'_>,
        may_matter: impl Fn(ItemIndex) -> bool,
    ) -> Vec<ItemIndex> {
        let inherited = self.draft.items.raw.partition_point(|item| item.index < self.draft.first_added());
        let examined = inherited.min(self.draft.items.len().saturating_sub(NEWEST));
        let mut shortlists = self.draft.views.shortlists.borrow_mut();
        let listed = shortlists.entry(owner).or_default().update(self.draft, examined, may_matter);
        let shortlisted = Among { range: examined..among.range.end, ..among.only(listed) };
        self.select(selection, &shortlisted.from(ItemIndex::new(among.range.start)))
    }
}

impl Shortlist {
    /// Those of the first `examined` items that may matter.
    fn update(&mut self, draft: &Draft<'_>, examined: usize, may_matter: impl Fn(ItemIndex) -> bool) -> &[ItemIndex] {
        let stale = self.position.advance(draft, examined);
        if let Some(first) = stale.first() {
            let mut later = self.listed.split_off(self.listed.partition_point(|item| item < first));
            later.retain(|item| stale.binary_search(item).is_err());
            later.extend(stale.into_iter().filter(|item| may_matter(*item)));
            later.sort();
            self.listed.extend(later);
        }
        &self.listed
    }
}
