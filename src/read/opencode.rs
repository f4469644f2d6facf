//! A session of opencode, as `opencode export` prints it. One `tool` part is both a call and its result.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use super::log::LogReader;
use super::{ai_sdk, parts};
use crate::base::time::Milliseconds;
use crate::conversation::{Block, Builder, Exchange, Layout, Message, MessageId, Output, Role, Usage, Wrapper};
use crate::json::Json;

const NEW_PART: Wrapper = Wrapper(&r#"{"type":"text","text":"#);

// What opencode sends in these three cases is not in its log.
const CLEARED: &str = "[Old tool result content cleared]";
const INTERRUPTED: &str = "[Tool execution was interrupted]";
const ASKS_FOR_SUMMARY: &str = "What did we do so far?";

pub(super) fn is_message(message: Json<'_, '_>) -> bool {
    let [info, parts] = message.fields(["info", "parts"]);
    info.get("role").is_set() && parts.is_array()
}

pub(super) fn recognises(entry: Json<'_, '_>) -> bool {
    is_message(entry) || entry.get("messages").elements().next().is_some_and(is_message)
}

#[derive(Default)]
pub(super) struct OpencodeLog<'a> {
    /// The results that opencode's own pruning has yet to clear, and when it will.
    to_clear: Vec<(Milliseconds, MessageId)>,
    /// For each of opencode's messages, the first of ours that came of it or after it.
    first_of: HashMap<Cow<'a, str>, MessageId>,
    /// The request for a summary that is under way, and the first message that is to outlive it.
    compaction: Option<(MessageId, Option<MessageId>)>,
    /// For each cleared result, the one whose place it takes.
    originals: HashMap<MessageId, MessageId>,
}

impl<'a> LogReader<'a> for OpencodeLog<'a> {
    fn entry(&mut self, entry: Json<'_, 'a>, builder: &mut Builder<'a>) {
        if is_message(entry) {
            return self.message(entry, builder);
        }
        builder.tip = None;
        builder.envelope.folder = entry.get("info").get("directory").string().map(|folder| folder.word());
        entry.get("messages").elements().for_each(|message| self.message(message, builder));
    }

    fn finish(&mut self, builder: &mut Builder<'a>) {
        self.clear_results(Milliseconds::MAX, builder);
    }
}

impl<'a> OpencodeLog<'a> {
    fn message(&mut self, message: Json<'_, 'a>, builder: &mut Builder<'a>) {
        let [info, parts] = message.fields(["info", "parts"]);
        self.first_of.insert(info.get("id").word(), builder.messages.next_idx());
        match &*info.get("role").word() {
            "user" => self.user(parts, builder),
            "assistant" => self.assistant(info, parts, builder),
            _ => builder.pass_over_message(info),
        }
    }

    fn user(&mut self, parts: Json<'_, 'a>, builder: &mut Builder<'a>) {
        let mut said = Message::new(Role::Aside);
        for part in parts.elements().filter(|part| !part.get("ignored").is_true()) {
            match &*part.get("type").word() {
                "text" => said.blocks.extend(Block::text(part, part.get("text"), Json::default())),
                "file" => said.blocks.extend(image(part)),
                "compaction" => {
                    let first_kept = self.first_of.get(&part.get("tail_start_id").word()).copied();
                    self.compaction = Some((builder.messages.next_idx(), first_kept));
                    said.add(Block::unwritten(ASKS_FOR_SUMMARY));
                    said.layout = Layout::Fixed;
                }
                _ => continue,
            }
            if !part.get("synthetic").is_true() {
                said.role = Role::Prompt;
            }
        }
        if !said.blocks.is_empty() || said.role == Role::Prompt {
            builder.push(said);
        }
    }

    fn assistant(&mut self, info: Json<'_, 'a>, parts: Json<'_, 'a>, builder: &mut Builder<'a>) {
        let [model, time, tokens, error, summary] = info.fields(["modelID", "time", "tokens", "error", "summary"]);
        // opencode never sends a failed reply again, but it does send one that the user cut short.
        if error.is_set() && error.get("name").word() != "MessageAbortedError" {
            return;
        }
        builder.envelope.model = model.string().map(|model| model.word()).or(builder.envelope.model.take());
        let mut ready = parts::moment(time.get("created"));
        // Older releases keep all the requests of a turn in one message.
        let parts: Vec<_> = parts.elements().collect();
        for step in parts.split(|part| part.get("type").word() == "step-start") {
            ready.into_iter().for_each(|now| self.clear_results(now, builder));
            ready = self.step(step, tokens, ready, builder).or(ready);
        }
        if summary.is_true() && !error.is_set() {
            self.compact(builder);
        }
    }

    /// One reply with its results. Returns when the last of them arrived.
    fn step(
        &mut self,
        parts: &[Json<'_, 'a>],
        mut tokens: Json<'_, 'a>,
        time: Option<Milliseconds>,
        builder: &mut Builder<'a>,
    ) -> Option<Milliseconds> {
        let (mut reply, mut states, mut reported) = (Message::new(Role::Assistant), Vec::new(), None);
        for part in parts {
            let [kind, text, metadata, state] = part.fields(["type", "text", "metadata", "state"]);
            match &*kind.word() {
                "text" => reply.blocks.extend(Block::string(text)),
                "reasoning" => reply.think(ai_sdk::reasoning(*part, text, metadata)),
                "tool" => {
                    let [id, tool] = part.fields(["callID", "tool"]);
                    builder.call(&mut reply, id, tool, state.get("input"));
                    states.push(state);
                }
                "step-finish" => reported = Some(usage(part.get("tokens"))),
                _ => {}
            }
        }
        if reply.blocks.is_empty() && reply.calls.is_empty() && reply.thinking.is_empty() {
            return None;
        }
        let (usage, output) = reported.unwrap_or_else(|| usage(std::mem::take(&mut tokens)));
        let (calls, model) = (reply.calls.clone(), builder.envelope.model.clone());
        builder.push_reply(reply, Exchange { time, model, usage, output, ..Exchange::default() });
        for (call, state) in calls.into_iter().zip(&states) {
            let cleared_at = parts::moment(state.get("time").get("compacted"));
            self.to_clear.extend(cleared_at.map(|time| (time, builder.messages.next_idx())));
            builder.push(result(Message::answering(call, *state), *state));
        }
        states.iter().filter_map(|state| parts::moment(state.get("time").get("end"))).max()
    }

    fn clear_results(&mut self, now: Milliseconds, builder: &mut Builder<'a>) {
        let due: HashSet<_> =
            self.to_clear.extract_if(.., |(time, _)| *time <= now).map(|(_, result)| result).collect();
        if due.is_empty() {
            return;
        }
        let mut messages = builder.current_messages();
        for message in messages.iter_mut().filter(|message| due.contains(message)) {
            let (blocks, original) = (vec![Block::unwritten(CLEARED)], *message);
            *message =
                builder.messages.push(Message { blocks, layout: Layout::Fixed, ..builder.messages[original].clone() });
            self.originals.insert(*message, original);
        }
        builder.replace_history(&messages);
    }

    /// The history goes on from the request for a summary, the summary, and the turns that were kept.
    fn compact(&mut self, builder: &mut Builder<'a>) {
        let Some((request, first_kept)) = self.compaction.take() else { return };
        let mut older = builder.current_messages();
        let Some(place) = older.iter().position(|message| *message == request) else { return };
        let mut messages = older.split_off(place);
        let is_first_kept = |message: &MessageId| Some(*self.originals.get(message).unwrap_or(message)) == first_kept;
        messages.extend(older.iter().skip_while(|message| !is_first_kept(message)));
        builder.compacted.extend(builder.tip.take());
        builder.replace_history(&messages);
    }
}

fn image<'a>(file: Json<'_, 'a>) -> Option<Block<'a>> {
    file.get("mime").word().starts_with("image/").then(|| Block::image(file, NEW_PART, Json::default()))
}

fn result<'a>(mut result: Message<'a>, state: Json<'_, 'a>) -> Message<'a> {
    let [status, output, error, metadata, attachments] =
        state.fields(["status", "output", "error", "metadata", "attachments"]);
    result.error = status.word() != "completed";
    result.exit_code = metadata.get("exit").number().map(|code| code as i32);
    let text = Block::string(output.or(error));
    result.layout = if text.is_some() { Layout::FirstBlock } else { Layout::Fixed };
    result.add(text.unwrap_or_else(|| Block::unwritten(INTERRUPTED)));
    result.blocks.extend(attachments.elements().filter_map(image));
    result
}

fn usage(tokens: Json<'_, '_>) -> (Option<Usage>, Output) {
    let [uncached, said, thought, total] = tokens.fields(["input", "output", "reasoning", "total"]).map(Json::count);
    let [read, written] = tokens.get("cache").fields(["read", "write"]).map(Json::count);
    let usage = Usage { uncached, read, written, written_for_long: 0 };
    // Releases differ on whether `output` includes the reasoning, but not on the total.
    let from_total = total.saturating_sub(usage.prompt() as u32);
    let tokens = if from_total > 0 { from_total } else { said.saturating_add(thought) };
    (usage.if_any(), Output { tokens, thinking: Some(thought).filter(|thought| *thought > 0) })
}
