//! Whether one node is in another's history, in constant time.

use super::{Document, Tip};

/// For each node, the range that it and its descendants take in a depth-first numbering.
pub(crate) struct Lineage(Vec<std::ops::Range<u32>>);

impl Lineage {
    pub fn includes(&self, history: Tip, node: u32) -> bool {
        history.is_some_and(|tip| self.0[node as usize].contains(&self.0[tip as usize].start))
    }
}

impl Document<'_> {
    pub fn lineage(&self) -> &Lineage {
        self.derived.lineage.get_or_init(|| {
            let mut sizes = vec![1; self.nodes.len()];
            for (index, node) in self.nodes.iter().enumerate().rev() {
                if let Some(parent) = node.parent {
                    sizes[parent as usize] += sizes[index];
                }
            }
            // Each range grows as its children take their share, until it has its full size.
            let mut ranges: Vec<std::ops::Range<u32>> = Vec::with_capacity(sizes.len());
            let mut roots_end = 0;
            for (node, size) in self.nodes.iter().zip(sizes) {
                let end = node.parent.map_or(&mut roots_end, |parent| &mut ranges[parent as usize].end);
                let start = std::mem::replace(end, *end + size);
                ranges.push(start..start + 1);
            }
            Lineage(ranges)
        })
    }
}
