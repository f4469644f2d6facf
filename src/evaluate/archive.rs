//! The files that hold what a placeholder stands for. A file's name depends on nothing but the item,
//! so a rule can name it before it exists, and the host writes only those that an edit names.

use super::ItemIndex;
use super::expression::Scope;
use crate::base::Digest;
use crate::conversation::Content;

/// Where the host keeps them.
#[derive(Clone, Copy)]
pub(crate) struct Archive<'v> {
    /// With a conversation's name after it, this is the path of that conversation's folder.
    pub prefix: &'v str,
}

/// A file that must exist before the request is sent.
#[cfg_attr(not(feature = "proxy"), expect(dead_code, reason = "only the proxy has an archive"))]
pub(crate) struct ArchivedText {
    pub path: String,
    pub text: String,
}

impl Scope<'_> {
    fn archive_folder(&self) -> Option<String> {
        Some(format!("{}{}", self.request.archive?.prefix, self.inheritance?.lineage.conversation()?))
    }

    /// The name of the conversation's folder, which any path to one of its files has in it.
    #[cfg(feature = "proxy")]
    pub fn archive_name(&self) -> Option<String> {
        Some(self.archive_folder()?.rsplit(std::path::MAIN_SEPARATOR).next()?.to_owned())
    }

    /// The file for an item's original, or for what some edits have left of it.
    fn file_for(&self, item: ItemIndex, edited: &str) -> Option<String> {
        let folder = self.archive_folder()?;
        let mut identity = self.request.cached.fingerprints()[self.draft.items[item].node].content.to_string() + edited;
        // Policies that redact differently can share a folder.
        identity.extend(
            self.program.rules().iter().flat_map(|rule| rule.effect.patterns()).map(|(_, pattern)| pattern.source()),
        );
        identity.extend(self.program.guards.iter().map(|guard| guard.pattern.source()));
        let (name, separator) = (Digest::quick(identity.as_bytes()).to_string(), std::path::MAIN_SEPARATOR);
        Some(format!("{folder}{separator}{}.txt", &name[..16]))
    }

    pub fn saved_path(&self, index: ItemIndex) -> Option<String> {
        let item = &self.draft.items[index];
        let original = self.file_for(index, "").filter(|_| item.is_message() && item.content().length() > 0)?;
        if item.edits.is_none() {
            return Some(original);
        }
        // The original may hold what an edit was there to hide, unless that edit has named its file.
        let text = item.content().text();
        if text.contains(&original) { Some(original) } else { self.file_for(index, &text) }
    }

    /// The file for an item as it stands, if its new content is the first to name that. Where a
    /// redaction cannot be worked out, the file says so and holds nothing else.
    pub fn archived(&self, item: ItemIndex, new: Content<'_>) -> Option<ArchivedText> {
        let current = self.draft.items[item].content();
        let path = self.saved_path(item).filter(|path| new.text().contains(path) && !current.text().contains(path))?;
        let text = self
            .after_every_regex(item)
            .unwrap_or_else(|cause| format!("[Not kept, since a redaction failed: {cause}]"));
        Some(ArchivedText { path, text })
    }
}
