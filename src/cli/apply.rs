//! `secateur apply`

use std::io::{self, BufWriter, Write};
use std::time::{Duration, SystemTime};

use super::arguments::{self, RequestArguments};
use super::output::{self, Failure, Status};
use super::storage::{self, Readers};
use crate::base::wording::{counted, printable, printable_json};

/// Prune one request: the result goes to standard output, a summary to standard error
///
/// For a log, the request is the one that would follow its end. The input file is never written.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  secateur apply request.json --policy thrifty --state chat.state > pruned.json")]
pub(super) struct Apply {
    /// Take out of the state the other conversations that have been silent for this long, as in 30d
    #[arg(long, value_name = "DURATION", value_parser = arguments::duration, requires = "state")]
    forget_after: Option<Duration>,
    #[command(flatten)]
    request: RequestArguments,
}

impl Apply {
    pub fn run(self) -> Result<Status, Failure> {
        let request = &self.request;
        let (policy, options) = (request.policy.compile()?, request.options()?);
        let now = options.now.unwrap_or_else(SystemTime::now);
        let input = storage::read_input(&request.file)?;

        let lock = request.state.as_deref().map(storage::lock_state);
        let mut state = request.state.as_deref().map(storage::read_state).transpose()?;
        let pruned = policy.prune(&input, state.as_mut(), &options).map_err(Failure::in_file(&request.file))?;
        let mut forgotten = 0;
        // The state comes first: an edit that is sent but not recorded would be undone by the next request.
        if let Some((path, mut state)) = request.state.as_deref().zip(state) {
            // This request's own conversation has just been heard from, however long it was silent.
            if let Some(moment) = self.forget_after.and_then(|silence| now.checked_sub(silence)) {
                forgotten = state.forget_before(moment);
            }
            storage::replace(path, state.to_json().as_bytes(), Readers::Owner)?;
        }
        drop(lock);

        let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        output::written(pruned.write_to(&mut out).and_then(|()| out.flush()))?;

        let decisions = pruned.decisions();
        if request.json {
            output::tell(printable_json(&serde_json::to_string(decisions).expect("decisions are plain data")));
            return Ok(Status::Done);
        }
        let fleeting = request.state.is_none() && pruned.is_changed();
        output::tell(printable(&format!(
            "{decisions}{}",
            if fleeting { "; without --state these edits will not last" } else { "" }
        )));
        if forgotten > 0 {
            output::note(&format!("the state has forgotten {}", counted(forgotten, "request")));
        }
        policy.waiting_guards().for_each(output::note);
        decisions.notes().iter().for_each(|note| output::note(note));
        Ok(Status::Done)
    }
}
