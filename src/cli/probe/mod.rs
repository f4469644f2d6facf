//! `secateur probe`

mod api;
mod dialogue;

use super::arguments;
use super::output::{self, BAD, Failure, GOOD, NOTICE, Status, paint};
use crate::base::wording::{counted, printable};
use crate::pricing::{Binding, Provider};
use crate::prune::Policy;
use api::ProviderApi;
use dialogue::{Answer, Dialogue, Line};

const TASK: &str = "Think before each step. Read a.txt. Work out its sum, and read the file that is named after that, \
    as in 12.txt. Then work out the square of the sum, and answer with that number alone.";
const FOLLOW_UPS: [&str; 2] = ["Say OK.", "Say OK again."];
/// A model that goes on calling has misunderstood, and is not to run up a bill.
const MOST_STEPS: usize = 6;

const TRIM_NEW: &str = r#"rule trim { select results | where not sent replace with "{head(1 lines)}\n[Cut.]" }"#;
const CLEAR: &str = r#"rule clear { select results | where sent replace with "[Pruned.]" }"#;
const DROPPING: &str = r#"set signed_thinking = "drop""#;

/// What is assumed, and the rule that tries it at the start of a new turn.
const CHECKS: [(&str, &str); 3] = [
    ("an old result can be cleared", CLEAR),
    ("an old call can lose an argument", "rule shorten { select calls remove args.path }"),
    ("the thinking of an earlier turn can be removed", "rule forget { select thinking remove }"),
];

/// Check what Secateur assumes about edits and thinking against your own provider
///
/// It has the model make a short tool loop, edits that in each way that a policy can, and reports
/// whether the provider takes the requests. That is at most 20 small requests on your key, which it
/// reads from ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY. Nothing else of yours is sent.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  secateur probe claude-sonnet-5-6")]
pub(super) struct Probe {
    /// The model to ask
    model: String,
    /// The API to speak [default: by the model's name]
    #[arg(long)]
    api: Option<ProviderApi>,
    /// A file that adds to the model table
    #[arg(long, value_name = "FILE")]
    models: Option<std::path::PathBuf>,
}

enum Finding {
    Holds,
    Untested(&'static str),
    Refused(String),
}

impl Finding {
    fn print(&self, assumption: &str) -> Result<Status, Failure> {
        let (word, remark) = match self {
            Self::Holds => (paint(GOOD, "ok      "), String::new()),
            Self::Untested(reason) => (paint(NOTICE, "untested"), format!(": {reason}")),
            Self::Refused(message) => (paint(BAD, "FAILED  "), format!(": {}", printable(message))),
        };
        output::print(&format!("{word} {assumption}{remark}\n"))?;
        Ok(Status::findings_if(matches!(self, Self::Refused(_))))
    }
}

impl Probe {
    pub fn run(self) -> Result<Status, Failure> {
        let models = arguments::models(self.models.as_deref())?;
        let model = models.find(Some(&self.model));
        let by_name = model.provider.map(|provider| match provider {
            Provider::Anthropic => ProviderApi::Anthropic,
            Provider::OpenAi => ProviderApi::Openai,
            Provider::Google => ProviderApi::Gemini,
        });
        let unknown = || Failure::usage(format!("there is no telling whose model {} is; pass --api", self.model));
        let mut dialogue = Dialogue::new(self.api.or(by_name).ok_or_else(unknown)?, &self.model, models)?;

        let (finding, first_turn) = first_turn(&mut dialogue)?;
        let mut status = finding.print("a result can be cut before the model sees it, and stay so")?;
        if matches!(finding, Finding::Holds) {
            for (assumption, rule) in CHECKS {
                let policy = Policy::compile(&format!("{DROPPING} {rule}"))?;
                status = status.max(next_turns(&mut dialogue, first_turn.clone(), &policy)?.print(assumption)?);
            }
            if model.binding != Binding::Never {
                stale_thinking(&mut dialogue, first_turn)?.print("thinking is bound to the results before it")?;
            }
        }
        let [input, output] = dialogue.tokens;
        output::print(&format!("{}, {input} tokens in and {output} out\n", counted(dialogue.requests, "request")))?;
        if status == Status::Findings {
            output::note(
                "do not use such an edit on this model; if it binds thinking, say `binds_thinking: true` in --models",
            );
        }
        Ok(status)
    }
}

fn refusal(dialogue: &mut Dialogue, message: String) -> Result<Finding, Failure> {
    dialogue.require_service().map(|()| Finding::Refused(message))
}

fn first_turn(dialogue: &mut Dialogue) -> Result<(Finding, Line), Failure> {
    let (policy, mut line) = (Policy::compile(TRIM_NEW)?, dialogue.open(TASK)?);
    if !line.awaits_reply {
        return Err(Failure::usage("the model called no tool, so there is nothing to edit; try again"));
    }
    for _ in 1..MOST_STEPS {
        match dialogue.send(&mut line, &policy)? {
            Answer::Refused(message) => return Ok((refusal(dialogue, message)?, line)),
            _ if !line.awaits_reply => return Ok((Finding::Holds, line)),
            _ => {}
        }
    }
    Err(Failure::usage(format!("the model did not finish in {MOST_STEPS} steps; try again")))
}

/// The second request shows that what the model said after the edit is taken back with it.
fn next_turns(dialogue: &mut Dialogue, mut line: Line, policy: &Policy) -> Result<Finding, Failure> {
    dialogue.say(&mut line, FOLLOW_UPS[0]);
    if dialogue.preview(&line, policy, None)?.is_none() {
        return Ok(Finding::Untested("Secateur finds nothing here that it would edit so"));
    } else if let Answer::Refused(message) = dialogue.send(&mut line, policy)? {
        return refusal(dialogue, message);
    }
    if !line.awaits_reply {
        dialogue.say(&mut line, FOLLOW_UPS[1]);
    }
    Ok(match dialogue.send(&mut line, &Policy::compile("")?)? {
        Answer::Refused(message) => refusal(dialogue, format!("on the request after the edit: {message}"))?,
        Answer::Accepted => Finding::Holds,
    })
}

/// Sends what Secateur never would. If that is accepted, it is only more careful than it need be.
fn stale_thinking(dialogue: &mut Dialogue, mut line: Line) -> Result<Finding, Failure> {
    /// Secateur leaves this model's thinking in place after an edit.
    const UNBOUND_MODEL: &str = "claude-opus-5";
    dialogue.say(&mut line, FOLLOW_UPS[0]);
    let policy = Policy::compile(CLEAR)?;
    let careful = dialogue.preview(&line, &Policy::compile(&format!("{DROPPING} {CLEAR}"))?, None)?;
    let careless = dialogue.preview(&line.without_state(), &policy, Some(UNBOUND_MODEL))?;
    let Some(body) = careless.filter(|body| Some(body) != careful.as_ref()) else {
        return Ok(Finding::Untested("the model did not think after a result"));
    };
    Ok(match dialogue.post(body)? {
        Err(_) => dialogue.require_service().map(|()| Finding::Holds)?,
        Ok(_) => Finding::Untested("your provider took stale thinking too, so Secateur errs on the safe side"),
    })
}
