//! The splicer's patches as paths and values, for a host that holds the request as objects.

use std::borrow::Cow;

use crate::json::{Escaped, Scanner, Span, SyntaxError, Value};
use crate::splice::Patch;

/// The JSON that [`Pruned::changes`](crate::Pruned::changes) describes.
pub(crate) fn to_json(text: &str, patches: &[Patch]) -> Option<String> {
    let mut finder = Finder { text, patches, path: Vec::new(), changes: Vec::new() };
    if !patches.is_empty() {
        let mut scanner = Scanner::new(text);
        finder.request(&mut scanner).ok().filter(|()| scanner.peek().is_none())?;
    }
    // Last first, so that a removal moves no index that is still to come.
    finder.changes.reverse();
    Some(["[", &finder.changes.join(","), "]"].concat())
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Index(usize),
    Key(Escaped<'a>),
}

struct Finder<'a> {
    text: &'a str,
    /// Those that the walk has not yet passed.
    patches: &'a [Patch],
    path: Vec<Step<'a>>,
    changes: Vec<String>,
}

impl<'a> Finder<'a> {
    /// Goes a message at a time, so that the index stays small.
    fn request(&mut self, scanner: &mut Scanner<'a>) -> Result<(), SyntaxError> {
        if scanner.peek() == Some(b'[') {
            return self.list(scanner);
        }
        scanner.members(|key, scanner| {
            if scanner.peek() != Some(b'[') {
                return scanner.value().map(|value| self.child(Step::Key(key), value));
            }
            self.path.push(Step::Key(key));
            self.list(scanner)?;
            self.path.pop();
            Ok(())
        })
    }

    fn list(&mut self, scanner: &mut Scanner<'a>) -> Result<(), SyntaxError> {
        let mut index = 0;
        scanner.elements(|element| {
            self.child(Step::Index(index), element);
            index += 1;
            Ok(())
        })
    }

    fn child(&mut self, step: Step<'a>, value: Value<'_, 'a>) {
        let span = value.span();
        while let Some((_, later)) = self.patches.split_first().filter(|(next, _)| next.span.end() <= span.start()) {
            self.patches = later;
        }
        let patches = &self.patches[..self.patches.iter().take_while(|patch| patch.span.start() < span.end()).count()];
        let Some(first) = patches.first() else { return };
        let children = || {
            let elements = value.elements().enumerate().map(|(index, element)| (Step::Index(index), element));
            elements.chain(value.members().map(|(key, member)| (Step::Key(key), member)))
        };
        // What is written between children, such as an inherited cache marker, changes the value itself.
        let is_deeper = |patch: &Patch| {
            let holds = |child: Span| (child.start()..child.end()).contains(&patch.span.start());
            patch.text.is_empty() || children().any(|(_, child)| holds(child.span()))
        };
        self.path.push(step);
        if first.text.is_empty() && first.span.start() <= span.start() {
            self.record(None);
        } else if patches.iter().all(is_deeper) {
            children().for_each(|(step, child)| self.child(step, child));
        } else {
            self.record(Some(&self.spliced(span, patches)));
        }
        self.path.pop();
    }

    fn spliced(&self, span: Span, patches: &'a [Patch]) -> Cow<'a, str> {
        if let [only] = patches
            && only.span == span
        {
            return only.text.as_str().into();
        }
        let (mut text, mut done) = (String::new(), span.start());
        for patch in patches {
            text.extend([Span::new(done, patch.span.start()).of(self.text), &patch.text]);
            done = patch.span.end();
        }
        (text + Span::new(done, span.end()).of(self.text)).into()
    }

    fn record(&mut self, value: Option<&str>) {
        let mut change = String::with_capacity(64 + value.map_or(0, str::len));
        for (depth, step) in self.path.iter().enumerate() {
            change.push_str(if depth == 0 { "[[" } else { "," });
            match step {
                Step::Index(index) => change.push_str(&index.to_string()),
                Step::Key(key) => change.extend(["\"", key.source(), "\""]),
            }
        }
        change.extend(value.map_or(["]", "", "]"], |value| ["],", value, "]"]));
        self.changes.push(change);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{Options, Policy};

    /// Prunes, checks that the changes give what the bytes say, and returns them.
    fn changes(policy: &str, request: &Value) -> Value {
        let input = serde_json::to_vec_pretty(request).unwrap();
        let pruned = Policy::compile(policy).unwrap().prune(&input, None, &Options::default()).unwrap();
        let changes: Value = serde_json::from_str(&pruned.changes().unwrap()).unwrap();
        let mut patched = request.clone();
        for change in changes.as_array().unwrap() {
            let path = change[0].as_array().unwrap();
            let pointer =
                |path: &[Value]| path.iter().map(|step| format!("/{step}").replace('"', "")).collect::<String>();
            match (change.get(1), path.split_last().unwrap()) {
                (Some(value), _) => *patched.pointer_mut(&pointer(path)).unwrap() = value.clone(),
                (None, (index, list)) => {
                    let list = patched.pointer_mut(&pointer(list)).unwrap().as_array_mut().unwrap();
                    list.remove(index.as_u64().unwrap() as usize);
                }
            }
        }
        assert_eq!(patched, serde_json::from_slice::<Value>(&pruned.to_vec()).unwrap());
        changes
    }

    const CLEAR: &str = "set signed_thinking = \"drop\"\nrule clear {\nselect results\nreplace with \"gone\"\n}";

    #[test]
    fn a_change_names_the_smallest_value_that_differs() {
        let result = |content: Value| json!({"role": "toolResult", "content": content});
        let text = json!({"type": "text", "text": "old"});
        let marked = json!({"type": "image", "data": "AAAA", "cache_control": {"type": "ephemeral"}});
        let request = json!([result(json!("old")), result(json!([text, text, marked])), result(json!([]))]);
        let expected = json!([
            [[2, "content"], [{"type": "text", "text": "gone"}]],
            [[1, "content", 2]],
            [[1, "content", 1]],
            [[1, "content", 0], {"type": "text", "text": "gone", "cache_control": {"type": "ephemeral"}}],
            [[0, "content"], "gone"],
        ]);
        assert_eq!(changes(CLEAR, &request), expected);
        assert_eq!(changes(CLEAR, &json!([{"role": "user", "content": "hello"}])), json!([]));
    }

    #[test]
    fn dropped_thinking_removes_blocks_and_messages() {
        let thinking = json!({"type": "thinking", "thinking": "hm", "signature": "sealed"});
        let request = json!({"model": "claude-next", "messages": [
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "old"}]},
            {"role": "assistant", "content": [thinking]},
            {"role": "assistant", "content": [thinking]},
            {"role": "assistant", "content": [thinking, {"type": "text", "text": "done"}]},
            {"role": "user", "content": "next"},
        ]});
        let expected = json!([
            [["messages", 3, "content", 0]],
            [["messages", 2]],
            [["messages", 1]],
            [["messages", 0, "content", 0, "content"], "gone"],
        ]);
        assert_eq!(changes(CLEAR, &request), expected);
    }

    #[test]
    fn a_log_has_no_paths() {
        let log = std::fs::read("examples/logs/pi-refactor.jsonl").unwrap();
        let pruned = Policy::compile(CLEAR).unwrap().prune(&log, None, &Options::default()).unwrap();
        assert!(pruned.is_changed());
        assert_eq!(pruned.changes(), None);
    }
}
