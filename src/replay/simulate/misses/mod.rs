//! Finding the replies that used something which pruning had removed, and the edits that took
//! something away before the model had seen it.

mod concordance;
mod phrases;

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::conversation::{Arguments, BlockEdit, Content, Document, NodeId};
use crate::evaluate::{Draft, ItemIndex};
use crate::language::program::ItemKind;
use crate::replay::{LoggedRequest, RequestIndex};
use concordance::{Concordance, TextPlace};
use phrases::{Phrase, Phrases};

/// A request that is charged for something that pruning had removed.
pub(crate) struct Miss {
    pub request: RequestIndex,
    /// The tool whose call or result held it, if one did.
    pub tool: Option<String>,
    pub text: String,
    /// The model never saw it.
    pub is_unseen: bool,
}

/// What finding misses needs of a log, whatever the policy. A log that nothing edits needs none of it.
pub(super) struct LogIndex<'e> {
    document: &'e Document<'e>,
    quotations: OnceCell<Concordance>,
    words: OnceCell<Concordance>,
    /// For each reply, the phrases that it uses and that stand somewhere before it.
    used: RefCell<HashMap<NodeId, Arc<[Phrase]>>>,
}

impl<'e> LogIndex<'e> {
    pub fn new(document: &'e Document<'e>) -> Self {
        Self { document, quotations: OnceCell::new(), words: OnceCell::new(), used: RefCell::default() }
    }

    fn quotations(&self) -> &Concordance {
        self.quotations.get_or_init(|| Concordance::of_quotations(self.document))
    }

    fn each_quotation(&self, reply: NodeId, mut visit: impl FnMut(Phrase, &str)) {
        concordance::each_text(self.document, reply, |_, text| self.quotations().phrases.each(text, &mut visit));
    }

    fn used_by(&self, reply: NodeId, history: NodeId) -> Arc<[Phrase]> {
        let find = || {
            let mut used = Vec::new();
            self.each_quotation(reply, |phrase, _| {
                used.extend(self.quotations().has(phrase, history).then_some(phrase))
            });
            used.into()
        };
        Arc::clone(self.used.borrow_mut().entry(reply).or_insert_with(find))
    }
}

/// The phrases that each edit has left, by the edit's address. Holding the edit keeps that its own.
type Remains = HashMap<usize, (Arc<[BlockEdit]>, HashSet<Phrase>)>;

/// Checks one policy's requests.
pub(super) struct MissWatch<'w> {
    log_index: &'w LogIndex<'w>,
    quotations_left: Remains,
    words_left: Remains,
    /// What misses have fetched again.
    restored: HashSet<TextPlace>,
    /// How many places that had when its characters in the history were last counted, and the count.
    restored_chars: (usize, usize),
    pub unseen_losses: usize,
}

fn place_of(draft: &Draft<'_>, item: ItemIndex) -> TextPlace {
    let item = &draft.items[item];
    TextPlace { node: item.node, call: item.message.calls.first().copied().filter(|_| item.kind == ItemKind::Call) }
}

fn item_at(draft: &Draft<'_>, place: TextPlace) -> Option<ItemIndex> {
    let first = draft.items.raw.partition_point(|item| item.node < place.node);
    let mut of_node =
        (first..draft.items.len()).map(ItemIndex::new).take_while(|item| draft.items[*item].node == place.node);
    of_node.find(|item| draft.items[*item].kind != ItemKind::Thinking && place_of(draft, *item) == place)
}

/// Whether the edits of an item have left a phrase in it.
fn is_left(phrase: Phrase, draft: &Draft<'_>, item: ItemIndex, phrases: &Phrases, remains: &mut Remains) -> bool {
    let item = &draft.items[item];
    let Some(edits) = &item.edits else { return true };
    let find = || {
        let (text, mut left) = (item.content().text(), HashSet::default());
        let mut add = |text: &str| phrases.each(text, |phrase, _| _ = left.insert(phrase));
        if item.kind == ItemKind::Call {
            Arguments::Json(&text).each_text(&mut add)
        } else {
            add(&text)
        }
        (Arc::clone(edits), left)
    };
    remains.entry(Arc::as_ptr(edits).addr()).or_insert_with(find).1.contains(&phrase)
}

/// If a phrase stands in a request's history and only in removed text, the newest item that held it.
fn last_holder(
    phrase: Phrase,
    draft: &Draft<'_>,
    concordance: &Concordance,
    restored: &HashSet<TextPlace>,
    remains: &mut Remains,
) -> Option<ItemIndex> {
    // A history's nodes are in order.
    let is_sent = |place: &TextPlace| draft.messages.binary_search_by_key(&place.node, |message| message.node).is_ok();
    let mut newest = None;
    for place in concordance.places(phrase, draft.messages.last()?.node).filter(is_sent) {
        let item = item_at(draft, place)?;
        if restored.contains(&place) || is_left(phrase, draft, item, &concordance.phrases, remains) {
            return None;
        }
        newest = newest.or(Some(item));
    }
    newest
}

impl<'w> MissWatch<'w> {
    pub fn new(log_index: &'w LogIndex<'w>) -> Self {
        let (quotations_left, words_left, restored, restored_chars, unseen_losses) = Default::default();
        Self { log_index, quotations_left, words_left, restored, restored_chars, unseen_losses }
    }

    /// The billed characters of what has been fetched again, as far as this history holds it.
    pub fn restored(&mut self, draft: &Draft<'_>) -> usize {
        if !draft.is_carried() || self.restored_chars.0 != self.restored.len() {
            let items = self.restored.iter().filter_map(|place| item_at(draft, *place));
            self.restored_chars = (self.restored.len(), items.map(|item| draft.original_bulk(item).billed).sum());
        }
        self.restored_chars.1
    }

    /// Whether this request is a miss. If so, whatever it lacked is restored.
    pub fn observe(&mut self, request: RequestIndex, logged: &LoggedRequest, draft: &Draft<'_>) -> Option<Miss> {
        if draft.earlier_edits.is_empty() && draft.new_edits.is_empty() {
            return None;
        }
        let unseen = self.lose_unseen(draft);
        self.unseen_losses += if logged.counts() { unseen.len() } else { 0 };
        let is_unseen = !unseen.is_empty();
        let quoted = logged.reply.zip(logged.history).and_then(|(reply, history)| self.quote(reply, history, draft));
        let (item, text) = unseen.into_iter().next().or(quoted)?;
        Some(Miss { request, tool: draft.call(item).map(|call| call.tool.word().into_owned()), text, is_unseen })
    }

    /// Each new result or prompt that has lost something which the request has nowhere else, with the first such thing.
    fn lose_unseen(&mut self, draft: &Draft<'_>) -> Vec<(ItemIndex, String)> {
        let mut edited: Vec<ItemIndex> = draft.new_edits.iter().map(|(item, _)| *item).collect();
        edited.retain(|item| draft.items[*item].is_message() && draft.age(*item) == 0);
        edited.sort_unstable();
        edited.dedup();
        let losses: Vec<_> = edited.into_iter().filter_map(|item| Some((item, self.lost_from(item, draft)?))).collect();
        self.restored.extend(losses.iter().map(|(item, _)| place_of(draft, *item)));
        losses
    }

    fn lost_from(&mut self, item: ItemIndex, draft: &Draft<'_>) -> Option<String> {
        let original = Content::original(draft.items[item].message);
        let mut lost = (draft.items[item].content().images() < original.images()).then(|| "an image".to_owned());
        // Line by line, since taking out a repeated line gives its neighbours new ones.
        for line in original.text().lines() {
            if lost.is_some() {
                break;
            }
            Phrases::Words.each(line, |phrase, _| {
                if lost.is_none() && !is_left(phrase, draft, item, &Phrases::Words, &mut self.words_left) {
                    let words = self.log_index.words.get_or_init(|| Concordance::of_words(self.log_index.document));
                    let holder = last_holder(phrase, draft, words, &self.restored, &mut self.words_left);
                    lost = holder.map(|_| line.trim().to_owned());
                }
            });
        }
        lost
    }

    /// The first thing that a reply took from removed text, and the item that held it.
    fn quote(&mut self, reply: NodeId, history: NodeId, draft: &Draft<'_>) -> Option<(ItemIndex, String)> {
        let (quotations, mut first) = (self.log_index.quotations(), None);
        for &phrase in self.log_index.used_by(reply, history).iter() {
            if let Some(item) = last_holder(phrase, draft, quotations, &self.restored, &mut self.quotations_left) {
                self.restored.insert(place_of(draft, item));
                first = first.or(Some((item, phrase)));
            }
        }
        let ((item, missed), mut text) = (first?, None);
        self.log_index.each_quotation(reply, |phrase, words| {
            if phrase == missed {
                text = Some(words.to_owned());
            }
        });
        Some((item, text?))
    }
}
