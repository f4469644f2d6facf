//! What one request of a conversation leaves for the next, so that neither reading nor hashing is done twice.

use super::document::{CachedDocument, Carried};
use super::reading::ReadingCache;
use crate::base::InputError;
use crate::conversation::Format;

/// Makes [`Policy::prune_from`](crate::Policy::prune_from) fast for a conversation's later
/// requests. It holds a copy of one of them, and never changes a result.
#[derive(Default)]
pub struct Bookmark {
    pub(crate) input: Place,
    /// Empty unless a guard has changed the input.
    pub(crate) redacted: Place,
}

/// How far the reading of one text has come.
#[derive(Default)]
pub(crate) struct Place {
    reading: ReadingCache,
    carried: Carried,
    /// How many nodes the next reading shares with the last, if it continues that one.
    settled: usize,
    /// About how much memory all that takes.
    bytes: usize,
}

impl Place {
    pub fn read<T>(
        &mut self,
        input: &[u8],
        format: Option<Format>,
        work: impl FnOnce(&mut CachedDocument<'_>) -> T,
    ) -> Result<T, InputError> {
        let carried = std::mem::take(&mut self.carried);
        let done = self.reading.read(input, format, |document, shared| {
            let mut document =
                CachedDocument::after(document, carried, if shared.continues_previous { self.settled } else { 0 });
            let done = work(&mut document);
            (self.carried, self.settled) = (document.into_carried(), shared.settled);
            done
        });
        self.bytes = self.reading.bytes() + self.carried.bytes();
        done
    }
}

impl Bookmark {
    /// A guess, from two samples, whether a request continues the one that this has a copy of.
    pub(crate) fn seems_to_fit(&self, input: &[u8]) -> bool {
        const SAMPLE_BYTES: usize = 512;
        let earlier = self.input.reading.earlier_request();
        // A body can have long tool definitions on either side of its history.
        let is_alike = |start: usize| {
            earlier
                .get(start..start + SAMPLE_BYTES)
                .is_some_and(|sample| input.get(start..start + SAMPLE_BYTES) == Some(sample))
        };
        [earlier.len() / 8, earlier.len() / 3].into_iter().all(is_alike)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.input.bytes + self.redacted.bytes
    }
}

impl std::fmt::Debug for Bookmark {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Bookmark").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use serde_json::{Value, json};

    use crate::{Bookmark, Options, Policy, Pruned, State};

    fn file(name: &str) -> String {
        std::fs::read_to_string(format!("examples/{name}")).unwrap()
    }

    /// Grows a history a message at a time, with rewinds, rewrites and broken requests on the way.
    fn assert_same_as_reading_whole(mut messages: Vec<Value>, body: impl Fn(&[Value]) -> Value) {
        let policy = Policy::compile(r#"rule a { select results | where age > 1 replace with "{tool} {length}" }"#);
        let (policy, mut bookmark, mut states) = (policy.unwrap(), Bookmark::default(), <[State; 2]>::default());
        for step in 1..4 * messages.len() {
            let length = if step % 29 == 0 { step / 8 } else { step / 4 } + 1;
            if step % 23 == 0 {
                let earlier = &mut messages[length / 2];
                *earlier = serde_json::from_str(&earlier.to_string().replace(" the ", " The ")).unwrap();
            }
            let mut input = body(&messages[..length]).to_string().into_bytes();
            input.truncate(input.len() - usize::from(step % 17 == 0));
            let now = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(step as u64));
            let options = Options { now, ..Options::default() };
            let seen = |pruned: Pruned<'_>| (pruned.to_vec(), json!(pruned.decisions()), pruned.state_change());
            let quick = policy.prune_from(&mut bookmark, &input, Some(&mut states[0]), &options).map(seen);
            let whole = policy.prune(&input, Some(&mut states[1]), &options).map(seen);
            assert!(quick.map_err(|error| error.to_string()) == whole.map_err(|error| error.to_string()), "{step}");
        }
    }

    #[test]
    fn a_list_of_messages_reads_the_same() {
        assert_same_as_reading_whole(serde_json::from_str(&file("conversation.json")).unwrap(), |list| json!(list));
    }

    #[test]
    fn a_body_with_settings_on_both_sides_reads_the_same() {
        let request: Value = serde_json::from_str(&file("request.json")).unwrap();
        assert_same_as_reading_whole(request["messages"].as_array().unwrap().clone(), |messages| {
            let mut request = request.clone();
            request["messages"] = json!(messages);
            request
        });
    }

    #[test]
    fn replies_made_of_several_items_read_the_same() {
        let log = file("logs/codex-migration.jsonl");
        let entries = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let items = entries.filter(|entry| entry["type"] == "response_item").map(|entry| entry["payload"].clone());
        assert_same_as_reading_whole(items.take(50).collect(), |items| json!({"input": items}));
    }

    #[test]
    fn a_number_that_goes_on_is_not_cut_at_the_place() {
        let policy = Policy::compile(r#"rule a { select prompts replace with "[{length}]" }"#).unwrap();
        let (mut bookmark, options) = (Bookmark::default(), Options::default());
        let last = r#"{"role": "user", "content": "Go on."}"#;
        for (number, is_json) in [("1", true), ("12", true), ("12.5", true), ("12.5.", false)] {
            for end in ["]".to_owned(), format!(", {last}]")] {
                let input = format!(r#"[{{"role": "user", "content": "{}"}}, {number}{end}"#, "long ".repeat(20));
                let resumed = policy.prune_from(&mut bookmark, input.as_bytes(), None, &options);
                let output = resumed.ok().map(|pruned| String::from_utf8(pruned.to_vec()).unwrap());
                let expected = input.replace(&"long ".repeat(20), "[100]").replace("Go on.", "[6]");
                assert_eq!(output, is_json.then_some(expected));
            }
        }
    }
}
