//! Trajectories in Harbor's Agent Trajectory Interchange Format, and in its writers' variants.

use std::borrow::Cow;

use super::injected;
use super::log::LogReader;
use super::parts::{self, Vocabulary};
use crate::conversation::{Builder, Exchange, Message, Output, Removal, Role, Thinking, Tip, Usage, Wrapper};
use crate::json::{Escaped, Json};

const PARTS: Vocabulary =
    Vocabulary { other_texts: &[], image: "image", new_text: Wrapper(&r#"{"type":"text","text":"#) };

pub(super) fn recognises(entry: Json<'_, '_>) -> bool {
    let [version, steps] = entry.fields(["schema_version", "steps"]);
    version.is_set() && steps.is_array() && steps.elements().next().is_none_or(|step| step.get("source").is_set())
}

#[derive(Default)]
pub(super) struct AtifLog {
    /// The end of the first trajectory. The others are its sub-agents', or other runs.
    main: Tip,
}

impl<'a> LogReader<'a> for AtifLog {
    fn entry(&mut self, trajectory: Json<'_, 'a>, builder: &mut Builder<'a>) {
        let [agent, steps, folder] = trajectory.fields(["agent", "steps", "project_path"]);
        let model = agent.get("model_name").or(agent.get("model")).string().map(|model| model.word());
        builder.tip = None;
        if self.main.is_none() {
            builder.envelope.model.clone_from(&model);
            builder.envelope.folder = folder.string().map(|folder| folder.word());
            agent.get("tool_definitions").elements().for_each(|tool| parts::add_preamble(tool, &mut builder.envelope));
        }
        steps.elements().for_each(|step| self.step(step, model.clone(), builder));
        self.main = self.main.or(builder.tip);
        trajectory.get("subagent_trajectories").elements().for_each(|inner| self.entry(inner, builder));
    }

    fn finish(&mut self, builder: &mut Builder<'a>) {
        builder.tip = self.main;
    }
}

impl AtifLog {
    fn step<'a>(&self, step: Json<'_, 'a>, model: Option<Cow<'a, str>>, builder: &mut Builder<'a>) {
        let [source, content, observation, extra] = step.fields(["source", "message", "observation", "extra"]);
        let source = source.word();
        if source == "agent" {
            reply(step, model, builder);
            return results(observation, builder);
        }
        // OpenAgents gives each result a step, and names its call in a sentence.
        if let Some(id) = content.string_or_empty().source().strip_prefix("Tool result for ")
            && observation.get("content").is_set()
        {
            let mut result = builder.result_by_id(observation, Escaped::new(id), None);
            result.error = observation.get("result").get("success").source() == "false";
            PARTS.read_plain(observation.get("content"), &mut result, builder);
            builder.push(result);
            return;
        }

        let mut said = Message::new(if source == "user" { Role::Prompt } else { Role::Aside });
        PARTS.read_plain(content, &mut said, builder);
        let is_summary = extra.get("context_management").get("type").word() == "compaction";
        if is_summary || injected::is_summary(&said) {
            builder.compacted.extend(builder.tip.take());
            said.role = Role::Prompt;
            observation
                .get("results")
                .elements()
                .for_each(|summary| PARTS.read_plain(summary.get("content"), &mut said, builder));
            builder.push(said);
        } else if said.role == Role::Aside && builder.tip.is_none() {
            if self.main.is_none() {
                parts::add_preamble(content, &mut builder.envelope);
            }
        } else {
            builder.push(said);
            results(observation, builder);
        }
    }
}

fn reply<'a>(step: Json<'_, 'a>, agents_model: Option<Cow<'a, str>>, builder: &mut Builder<'a>) {
    let [content, reasoning, calls, metrics, model, timestamp] =
        step.fields(["message", "reasoning_content", "tool_calls", "metrics", "model_name", "timestamp"]);
    let mut reply = Message::new(Role::Assistant);
    PARTS.read_plain(content, &mut reply, builder);
    if parts::weight(reasoning) > 0 {
        let removal = reasoning.member_span().map_or(Removal::Impossible, |span| Removal::AfterItsTurn(vec![span]));
        reply.think(Thinking { span: reasoning.span(), size: parts::weight(reasoning), signature: None, removal });
    }
    for call in calls.elements() {
        let [id, short_id, tool, short_tool, arguments] =
            call.fields(["tool_call_id", "id", "function_name", "name", "arguments"]);
        builder.call(&mut reply, id.or(short_id), tool.or(short_tool), arguments);
    }
    // A step that is carried over from another trajectory was asked for there.
    if step.get("is_copied_context").is_true() {
        builder.push(reply);
        return;
    }
    let [prompt, cached, written_within_cached, tokens] = metrics
        .fields(["prompt_tokens", "cached_tokens", "cache_creation_tokens", "completion_tokens"])
        .map(Json::count);
    let written = written_within_cached.max(metrics.get("extra").get("cache_creation_input_tokens").count());
    let exchange = Exchange {
        time: parts::moment(timestamp),
        model: model.string().map(|model| model.word()).or(agents_model),
        usage: Usage::within_prompt(prompt, cached.saturating_sub(written_within_cached), written),
        output: Output { tokens, thinking: None },
        ..Exchange::default()
    };
    builder.push_reply(reply, exchange);
}

fn results<'a>(observation: Json<'_, 'a>, builder: &mut Builder<'a>) {
    for source in observation.get("results").elements() {
        let [id, content, error, extra] = source.fields(["source_call_id", "content", "is_error", "extra"]);
        let mut result = builder.result(source, id, Json::default());
        result.error = error.or(extra.get("is_error")).is_true();
        PARTS.read_plain(content, &mut result, builder);
        builder.push(result);
    }
}
