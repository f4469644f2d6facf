//! One log under one policy, as the reports list it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Priced, Simulation, Totals};
use crate::base::time::describe_moment;
use crate::base::wording::{counted, grouped};
use crate::conversation::{Content, Format, Role};
use crate::harness::injected::NOT_TITLES;

/// Most long logs lack a little that the harness never sent. This share of a prompt is worth a note.
const NOTICEABLE: f64 = 0.1;

#[derive(Serialize)]
pub(crate) struct Session {
    pub file: String,
    pub format: Format,
    /// The name of the folder that the agent worked in.
    pub project: Option<String>,
    pub started: Option<String>,
    /// How the first prompt opens. JSON goes into CI logs, so it holds nothing that a user said.
    #[serde(skip)]
    pub title: String,
    #[serde(flatten)]
    pub totals: Totals,
    pub notes: Vec<String>,
}

/// The folder's name or, for a worktree in a hidden folder of its repository, that repository's.
fn project_of(folder: &str) -> Option<&str> {
    let names: Vec<&str> = folder.split(['/', '\\']).filter(|name| !name.is_empty()).collect();
    let worktrees =
        (0..names.len()).find(|at| matches!(names[*at..], [".claude", "worktrees", ..] | [".worktrees", ..]));
    names[..worktrees.unwrap_or(names.len())].last().copied()
}

impl Simulation<'_> {
    pub fn session(&self, file: &str, priced: &Priced) -> Session {
        let document = self.replay.document();
        let folder = document.envelope.folder.as_deref();
        Session {
            file: file.to_owned(),
            format: document.format,
            project: folder.and_then(project_of).map(str::to_owned),
            started: document.exchanges.iter().find_map(|exchange| exchange.time).map(describe_moment),
            title: String::new(),
            totals: self.totals(priced),
            notes: self.notes(),
        }
    }

    /// The opening of the first prompt that the user typed. `masked` takes the secrets out before it is cut.
    pub fn title(&self, masked: impl Fn(&str) -> String) -> String {
        const LONGEST: usize = 70;
        let prompts = self.replay.document().messages.iter().filter(|message| message.role == Role::Prompt);
        let texts = prompts.flat_map(|prompt| Content::original(prompt).texts()).map(|text| text.decode());
        let is_typed = |text: &str| !NOT_TITLES.has_prefix_of(text);
        let Some(text) = texts.filter(|text| !text.trim().is_empty()).find(|text| is_typed(text.trim_start())) else {
            return String::new();
        };
        let title = masked(&text).split_whitespace().take(LONGEST).collect::<Vec<_>>().join(" ");
        title
            .char_indices()
            .nth(LONGEST)
            .map_or_else(|| title.clone(), |(end, _)| format!("{}…", title[..end].trim_end()))
    }

    /// Whatever the figures assume or leave out.
    fn notes(&self) -> Vec<String> {
        let requests = &self.replay.requests;
        let mut notes = self.replay.document().notes.clone();
        if requests.is_empty() {
            notes.push("it records no request".to_owned());
        }
        let repeats = requests.iter().filter(|logged| logged.is_repeat).count();
        if repeats > 0 {
            notes.push(format!("it shares {} with another log, where they are counted", counted(repeats, "request")));
        }
        let untimed = requests.iter().filter(|logged| logged.time.is_none()).count();
        if untimed > 0 {
            let untimed = counted(untimed, "request");
            notes.push(format!(
                "no timestamp on {untimed}: the cache is taken to be warm, and idle is unknown; see --pause"
            ));
        }
        let is_paused = untimed == 0 && self.replay.document().exchanges.iter().all(|exchange| exchange.time.is_none());
        let turns = self.replay.document().messages.iter().filter(|message| message.role == Role::Prompt).count();
        if is_paused && turns == 1 && requests.len() > 1 {
            notes.push("it is a single turn, so it pauses only where --pause-every says".to_owned());
        }
        let unmeasured = requests.iter().filter(|logged| logged.usage.is_none()).count();
        if (1..requests.len()).contains(&unmeasured) {
            notes.push(format!("the size of {} is estimated, for want of usage", counted(unmeasured, "request")));
        } else if unmeasured > 0 {
            notes.push("no usage: prompt sizes are estimated from the text, with only the system prompt and tools that the file holds".to_owned());
        }
        let noticeable = self.shapes.requests.iter().filter(|shape| shape.already_pruned > NOTICEABLE * shape.prompt);
        let already_pruned = noticeable.map(|shape| shape.already_pruned).fold(0.0, f64::max);
        if already_pruned > 0.0 {
            notes.push(format!(
                "its usage is already pruned, by a proxy or the harness, by up to {} tokens; a policy saves only what it removes beyond that",
                grouped(already_pruned)
            ));
        }
        let mut unpriced = BTreeMap::<_, usize>::new();
        for logged in requests.iter().filter(|logged| logged.model.input.is_none()) {
            *unpriced.entry(logged.model_id.as_deref().unwrap_or("an unnamed model")).or_default() += 1;
        }
        notes.extend(unpriced.iter().map(|(model, count)| {
            let requests = counted(*count, "request");
            format!("no price for {model}, so no cost includes its {requests}; give one with --models, or use --model")
        }));
        notes
    }
}
