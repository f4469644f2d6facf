//! The files that hold what a placeholder stands for. A file's name depends on nothing but the item,
//! so a rule can name it before it exists, and the host writes only those that an edit names.

use std::borrow::Cow;

use crate::base::Digest;
use crate::conversation::BlockEdit;
use crate::evaluate::{ItemIndex, Scope};
use crate::state::Lineage;

/// How the names of our own folders and files open. The name of a conversation follows.
pub(crate) const PREFIX: &str = "secateur-";
const NAME_DIGITS: usize = 12;

/// Where the host keeps them.
#[derive(Clone, Copy)]
pub(crate) struct Archive<'v> {
    /// With a conversation's name after it, this is the path of that conversation's folder.
    pub prefix: &'v str,
    /// Names the conversation of a request.
    pub conversation: &'v (dyn Fn(&Lineage) -> Option<String> + Sync),
}

/// The conversation's name with which a text opens.
pub(crate) fn conversation_at(text: &str) -> Option<&str> {
    text.get(..NAME_DIGITS).filter(|name| name.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

/// The conversations whose folders a text names.
pub(crate) fn conversations_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(PREFIX).skip(1).filter_map(conversation_at)
}

/// A file that must exist before the request is sent.
pub(crate) struct ArchivedText {
    pub path: String,
    pub text: String,
}

impl Scope<'_> {
    /// The file for an item's original, or for what some edits have left of it.
    fn file_for(&self, conversation: &str, item: ItemIndex, edited: &str) -> Option<String> {
        let prefix = self.request.archive?.prefix;
        let mut identity = self.request.cached.fingerprints()[self.draft.items[item].node].content.to_string() + edited;
        // Policies that redact differently can share a folder.
        identity.extend(
            self.program.rules().iter().flat_map(|rule| rule.effect.patterns()).map(|(_, pattern)| pattern.source()),
        );
        identity.extend(self.program.guards.iter().map(|guard| guard.pattern.source()));
        let (name, separator) = (Digest::quick(identity.as_bytes()).to_string(), std::path::MAIN_SEPARATOR);
        Some(format!("{prefix}{conversation}{separator}{}.txt", &name[..16]))
    }

    pub fn saved_path(&self, index: ItemIndex) -> Option<String> {
        let item = &self.draft.items[index];
        let archive = self.request.archive.filter(|_| item.is_message() && item.content().length() > 0)?;
        let conversation = (archive.conversation)(self.inheritance?.lineage)?;
        if item.edits.is_none() {
            return self.file_for(&conversation, index, "");
        }
        // The original may hold what an edit was there to hide, unless that edit has named its file.
        let text = item.content().text();
        let mut originals = conversations_in(&text).filter_map(|named| self.file_for(named, index, ""));
        originals.find(|original| text.contains(original)).or_else(|| self.file_for(&conversation, index, &text))
    }

    /// The file for an item as it stands, if its new content is the first to name that. Where a
    /// redaction cannot be worked out, the file says so and holds nothing else.
    pub(in crate::evaluate) fn archived(&self, item: ItemIndex, edits: &[BlockEdit]) -> Option<ArchivedText> {
        let current = self.draft.items[item].content();
        let is_new = |path: &String| current.with(edits).text().contains(path) && !current.text().contains(path);
        let path = self.saved_path(item).filter(is_new)?;
        let text = self
            .after_every_regex(item)
            .unwrap_or_else(|cause| format!("[Not kept, since a redaction failed: {cause}]"));
        Some(ArchivedText { path, text })
    }

    /// An item's text after every regex of a rule that can select it, now or on another request.
    fn after_every_regex(&self, item: ItemIndex) -> Result<String, Cow<'static, str>> {
        let (current, mut edits) = (self.draft.items[item].content(), self.draft.items[item].edits_so_far());
        for rule in self.program.rules().into_iter().filter(|rule| self.may_select(&rule.selection, item)) {
            for (action, pattern) in rule.effect.patterns() {
                for (index, edit) in
                    self.replace_matches(action, pattern, &self.revised(item, current.with(&edits)), None)?
                {
                    edits[index] = edit;
                }
            }
        }
        let edits = self.guard_edits(item, &edits).map_or(edits, |(guarded, _)| guarded);
        Ok(current.with(&edits).text().into_owned())
    }
}
