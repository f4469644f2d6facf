//! From an input to the request that rules see: reading it, running the guards, and reading what they leave.

use super::Policy;
use crate::base::InputError;
use crate::conversation::{Document, Envelope};
use crate::evaluate::{Options, Request};
use crate::guard;
use crate::read;
use crate::session::{Bookmark, CachedDocument, Place};
use crate::state;

/// Adds what a request says outside its body.
type Amend<'a> = &'a dyn Fn(&mut Envelope<'_>);

impl Policy {
    /// Works on the request that follows the end of an input. Every host of single requests comes through
    /// here, so none can show a rule what a guard takes out.
    pub(crate) fn with_request<T>(
        &self,
        bookmark: Option<&mut Bookmark>,
        input: &[u8],
        options: &Options,
        amend: Amend<'_>,
        work: impl FnOnce(Request<'_>) -> T,
    ) -> Result<T, InputError> {
        let (of_input, of_redacted) = bookmark.map(|bookmark| (&mut bookmark.input, &mut bookmark.redacted)).unzip();
        with_document(of_input, input, options, amend, |received| {
            let request = Request::next(received, options);
            let Some(redacted) = guard::redact(&self.program, &request) else { return Ok(work(request)) };
            with_document(of_redacted, redacted.text.as_bytes(), options, amend, |cached| {
                let identity = if has_same_shape(&received.document, &cached.document) { received } else { cached };
                work(Request { redacted: Some(&redacted), identity, ..Request::next(cached, options) })
            })
        })?
    }
}

fn with_document<T>(
    place: Option<&mut Place>,
    input: &[u8],
    options: &Options,
    amend: Amend<'_>,
    work: impl FnOnce(&CachedDocument<'_>) -> T,
) -> Result<T, InputError> {
    let mut work = Some(work);
    let mut read = |place: Option<&mut Place>, input: &[u8]| {
        let amended = |cached: &mut CachedDocument<'_>| {
            amend(&mut cached.document.envelope);
            work.take().expect("only a reading that succeeds gets here")(cached)
        };
        match place {
            Some(place) => place.read(input, options.format, amended),
            None => {
                read::document(input, options.format).map(|document| { amended }(&mut CachedDocument::new(document)))
            }
        }
    };
    read(place, input).or_else(|error| {
        let blanked = read::with_cut_characters_blanked(input);
        blanked.and_then(|blanked| read(None, &blanked).ok()).ok_or(error)
    })
}

/// False only if a guard has rewritten the very words by which a reader tells a harness's message.
fn has_same_shape(left: &Document<'_>, right: &Document<'_>) -> bool {
    let shape = |document: &Document<'_>, node| {
        let message = document.message(node);
        (document.nodes[node].parent, message.role, state::has_ordinal(message), message.blocks.len())
    };
    (left.nodes.len(), left.tip) == (right.nodes.len(), right.tip)
        && left.nodes.indices().all(|node| shape(left, node) == shape(right, node))
}
