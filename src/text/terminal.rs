//! `strip_ansi` and `squeeze`. Neither loses a word.

use anstream::adapter::strip_str;

pub(crate) fn strip_ansi(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    // Line by line, or a code that never ends would take the rest of the text with it.
    for line in text.split('\n') {
        plain.extend(strip_str(line));
        plain.push('\n');
    }
    plain.pop();
    plain
}

/// Source code has many pairs of equal or blank lines, and a patch must find them as they are.
const SHORTEST_RUN: usize = 3;

pub(crate) fn squeeze(text: &str) -> String {
    let is_blank = |line: &str| line.trim().is_empty();
    let mut squeezed = String::with_capacity(text.len());
    let mut lines = text.split_inclusive('\n').peekable();
    while let Some(first) = lines.next() {
        let words = first.trim_end_matches(['\r', '\n']);
        let is_same =
            |line: &&str| if is_blank(words) { is_blank(line) } else { line.trim_end_matches(['\r', '\n']) == words };
        let (start, mut count, mut last) = (squeezed.len(), 1, first);
        squeezed.push_str(first);
        while let Some(line) = lines.next_if(is_same) {
            squeezed.push_str(line);
            (count, last) = (count + 1, line);
        }
        if count >= SHORTEST_RUN {
            let ending = &last[last.trim_end_matches(['\r', '\n']).len()..];
            let folded = if is_blank(words) {
                first[words.len()..].to_owned()
            } else {
                format!("{words} [{count} times]{ending}")
            };
            if folded.len() < squeezed.len() - start {
                squeezed.replace_range(start.., &folded);
            }
        }
    }
    squeezed
}
