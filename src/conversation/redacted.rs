//! An input as a policy's guards leave it.

use std::sync::Arc;

use crate::json::ByteRange;

/// An input after its guards, where they have changed it.
pub(crate) struct Redacted {
    pub text: String,
    /// In the order of the text.
    pub redactions: Vec<Redaction>,
}

/// One changed value.
pub(crate) struct Redaction {
    /// Its place in the input.
    pub old: ByteRange,
    /// Its place in the redacted text.
    pub new: ByteRange,
    /// The rules whose guards have changed it.
    pub rules: Vec<Arc<str>>,
    /// How much the size estimate has fallen by it.
    pub freed: isize,
}

impl Redacted {
    /// The redactions that overlap a stretch of the redacted text.
    pub fn over(&self, span: ByteRange) -> &[Redaction] {
        let later = &self.redactions[self.redactions.partition_point(|it| it.new.end() <= span.start())..];
        &later[..later.partition_point(|it| it.new.start() < span.end())]
    }
}
