//! Answers that cannot change while an item stays as it is. A replay asks the same questions of the
//! same items on every request, and without this would take time quadratic in the log's bytes.

use std::cell::RefCell;
use std::sync::Arc;

use super::rewrite::Rewrite;
use super::view::Item;
use crate::content::Slot;

/// Serves one policy on one document. The default remembers nothing, which suits a single request.
#[derive(Default)]
pub(crate) struct Memo {
    nodes: Vec<RefCell<Answers>>,
}

#[derive(Default)]
pub(super) struct Answers {
    /// The content that the answers are about.
    slots: Option<Arc<[Slot]>>,
    pub truths: Vec<(usize, bool)>,
    pub keys: Vec<(usize, Option<Arc<str>>)>,
    pub rewrites: Vec<(usize, Rewrite)>,
}

impl Memo {
    #[cfg(feature = "cli")]
    pub fn new(document: &crate::document::Document<'_>) -> Self {
        Self { nodes: document.nodes.iter().map(|_| RefCell::default()).collect() }
    }

    /// The remembered answer to a question about an item, or else the computed one.
    #[inline]
    pub(super) fn recall<T: Clone>(
        &self,
        item: &Item<'_>,
        shelf: fn(&mut Answers) -> &mut Vec<(usize, T)>,
        question: usize,
        compute: impl FnOnce() -> T,
    ) -> T {
        let Some(answers) = self.nodes.get(item.node as usize) else { return compute() };
        {
            let mut answers = answers.borrow_mut();
            if answers.slots.as_ref().map(Arc::as_ptr) != item.slots.as_ref().map(Arc::as_ptr) {
                *answers = Answers { slots: item.slots.clone(), ..Answers::default() };
            }
            if let Some((_, answer)) = shelf(&mut answers).iter().find(|(asked, _)| *asked == question) {
                return answer.clone();
            }
        }
        let answer = compute();
        shelf(&mut answers.borrow_mut()).push((question, answer.clone()));
        answer
    }
}
