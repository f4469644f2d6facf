//! Making the damaged record of a conversation's opening again. Everyone who opened with the same
//! words depends on it, and each of their requests holds all that it was made from.

use super::ledger::{Ledger, Saved};
use crate::base::time::Milliseconds;
use crate::conversation::{NodeId, Role};
use crate::evaluate::{Bookkeeping, Request};
use crate::prune::Policy;
use crate::state::Key;

/// Gives each damaged record from before the first tool result what a newcomer's request would
/// leave there. Says whether any was mended.
pub(super) fn mend_opening(ledger: &Ledger, policy: &Policy, request: Request<'_>, now: Milliseconds) -> bool {
    if !ledger.is_damaged() {
        return false;
    }
    let is_opening = |node: &NodeId| request.document.message(*node).role != Role::Result;
    let opening: Vec<NodeId> = request.document.history(request.tip).into_iter().take_while(is_opening).collect();
    let keys: Vec<Key> = opening.iter().map(|node| request.identity.fingerprints()[*node].key).collect();
    let (mut damaged, mut has_mended) = (ledger.search(now).damaged_among(&keys), false);
    for (node, _) in opening.into_iter().zip(keys).filter(|(_, key)| damaged.remove(key)) {
        let (earlier, search) =
            (Request { tip: Some(node), archive: None, is_whole_document: false, ..request }, ledger.search(now));
        let Bookkeeping { lineage, new_records } = policy.decide(&earlier, Some(&search)).bookkeeping;
        has_mended |= matches!(search.save(&lineage, &new_records), Saved::Yes);
    }
    has_mended
}
