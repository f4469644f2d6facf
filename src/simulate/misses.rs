//! Finding the calls that used something which pruning had removed.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Miss;
use crate::content::{Content, Slot};
use crate::document::Role;
use crate::document::names::each_name;
use crate::evaluate::View;
use crate::replay::Log;

const SHORTEST_LINE: usize = 40;

/// For each request, what its reply's calls took from tool results and from nowhere else.
pub(super) struct Needs {
    quoted: Quoted,
    by_request: Vec<Vec<Need>>,
}

struct Need {
    quotation: usize,
    /// The nodes of the results that hold it, oldest first.
    results: Vec<u32>,
}

/// The names and lines in all of a log's calls.
#[derive(Default)]
struct Quoted {
    texts: Vec<Arc<str>>,
    ids: HashMap<Arc<str>, usize>,
    /// Tools put line numbers, paths and diff signs before a line, so a line is known by its end.
    lines_by_ending: HashMap<[u8; SHORTEST_LINE], Vec<usize>>,
}

fn long_lines(text: &str) -> impl Iterator<Item = (&str, [u8; SHORTEST_LINE])> {
    text.lines().map(str::trim).filter_map(|line| Some((line, *line.as_bytes().last_chunk()?)))
}

impl Quoted {
    fn add(&mut self, text: &str, ending: Option<[u8; SHORTEST_LINE]>) -> usize {
        if let Some(id) = self.ids.get(text) {
            return *id;
        }
        let id = self.texts.len();
        self.texts.push(text.into());
        self.ids.insert(Arc::clone(&self.texts[id]), id);
        ending.into_iter().for_each(|ending| self.lines_by_ending.entry(ending).or_default().push(id));
        id
    }

    /// Visits each quotation that a text holds.
    fn find(&self, text: &str, mut visit: impl FnMut(usize)) {
        each_name(text, |name| self.ids.get(name).into_iter().for_each(|id| visit(*id)));
        for (line, ending) in long_lines(text) {
            let candidates = self.lines_by_ending.get(&ending).into_iter().flatten();
            candidates.filter(|id| line.ends_with(&*self.texts[**id])).for_each(|id| visit(*id));
        }
    }
}

impl Needs {
    pub fn new(log: &Log<'_>) -> Self {
        let document = log.document;
        let mut quoted = Quoted::default();
        let mut quotations_of = |reply: Option<u32>| {
            let mut ids = Vec::new();
            for call in reply.into_iter().flat_map(|reply| &document.message(reply).calls) {
                document.call(*call).arguments.each_text(&mut |text| {
                    each_name(text, |name| ids.push(quoted.add(name, None)));
                    let lines = long_lines(text).filter(|(line, _)| line.chars().count() >= SHORTEST_LINE);
                    ids.extend(lines.map(|(line, ending)| quoted.add(line, Some(ending))));
                });
            }
            ids.sort_unstable();
            ids.dedup();
            ids
        };
        let used: Vec<Vec<usize>> = log.requests.iter().map(|recorded| quotations_of(recorded.reply)).collect();

        // For each quotation, the nodes that hold it: other messages, and results.
        let mut holders = vec![[Vec::new(), Vec::new()]; quoted.texts.len()];
        for node in 0..document.nodes.len() as u32 {
            let side = usize::from(document.message(node).role == Role::Result);
            document.each_text(node, |text| {
                quoted.find(text, |id| {
                    let nodes: &mut Vec<u32> = &mut holders[id][side];
                    nodes.extend(Some(node).filter(|node| nodes.last() != Some(node)));
                });
            });
        }

        let lineage = document.lineage();
        let by_request = log.requests.iter().zip(used).map(|(recorded, used)| {
            let is_sent = |node: &&u32| lineage.includes(recorded.request.tip, **node);
            let unspoken = used.into_iter().filter(|id| !holders[*id][0].iter().any(|node| is_sent(&node)));
            let needs = unspoken.map(|quotation| Need {
                quotation,
                results: holders[quotation][1].iter().filter(is_sent).copied().collect(),
            });
            needs.filter(|need| !need.results.is_empty()).collect()
        });
        Self { by_request: by_request.collect(), quoted }
    }
}

/// An item, and what an edit made of it.
type ItemEdit = (usize, Arc<[Slot]>);

/// Checks one policy's requests against the needs.
pub(super) struct Watch<'n> {
    needs: &'n Needs,
    /// For each quotation, the edits whose new text has it.
    kept: HashMap<usize, Vec<ItemEdit>>,
    /// The nodes of the results that a miss has fetched again.
    restored: HashSet<u32>,
}

fn item_at(view: &View<'_>, node: u32) -> Option<usize> {
    view.items.binary_search_by_key(&node, |item| item.node).ok()
}

impl<'n> Watch<'n> {
    pub fn new(needs: &'n Needs) -> Self {
        Self { needs, kept: HashMap::default(), restored: HashSet::default() }
    }

    /// The billed characters of the restored results that this history holds.
    pub fn restored(&self, view: &View<'_>) -> usize {
        let items = self.restored.iter().filter_map(|node| item_at(view, *node));
        items.map(|item| Content::original(view.items[item].message).bulk().billed).sum()
    }

    /// Whether this request is a miss. If so, the newest result that held each missing text is restored.
    pub fn observe(&mut self, request: usize, view: &View<'_>) -> Option<Miss> {
        for (index, _) in &view.new_edits {
            let item = &view.items[*index];
            self.needs.quoted.find(&item.content().text(), |id| {
                self.kept.entry(id).or_default().extend(item.slots.clone().map(|slots| (*index, slots)))
            });
        }
        let mut miss = None;
        for need in &self.needs.by_request[request] {
            let is_whole = |node: &u32| {
                self.restored.contains(node)
                    || item_at(view, *node).is_some_and(|item| view.items[item].slots.is_none())
            };
            let is_current = |(item, slots): &ItemEdit| {
                view.items
                    .get(*item)
                    .and_then(|item| item.slots.as_ref())
                    .is_some_and(|current| Arc::ptr_eq(current, slots))
            };
            if need.results.iter().rev().any(is_whole)
                || self.kept.get(&need.quotation).is_some_and(|kept| kept.iter().any(is_current))
            {
                continue;
            }
            let newest = *need.results.last()?;
            self.restored.insert(newest);
            miss = miss.or_else(|| {
                let tool =
                    view.call(item_at(view, newest)?).map(|call| call.tool.word().into_owned()).unwrap_or_default();
                Some(Miss { request, tool, text: self.needs.quoted.texts[need.quotation].to_string() })
            });
        }
        miss
    }
}
