//! `secateur review`

use std::io::{self, BufRead, IsTerminal};

use console::{Key, Term};

use super::logs::noting_damage;
use super::output::{self, BAD, FAINT, Failure, GOOD, STRONG, Status, paint};
use super::snapshots::{self, Folder, ReplayArguments, ReviewStatus};
use crate::base::wording::printable;
use crate::conversation::Content;
use crate::error::Error;
use crate::evaluate::{Detail, Outcome};
use crate::logs;
use crate::replay::snapshot::{Difference, SnapshotFile, SnapshotWriter};

/// Walk through the pending snapshots, and accept or reject each
///
/// Shows the diff, and the text before and after each changed edit, read from the logs. Keys: a
/// accept, r reject, s skip, n next edit, d whole diff, q quit. Without a terminal, it reads one
/// answer a line from standard input.
#[derive(clap::Args)]
pub(super) struct Review {
    #[command(flatten)]
    folder: Folder,
}

/// One edit that the accepted snapshot does not have.
struct ShownEdit {
    title: String,
    before: String,
    after: String,
}

impl Review {
    pub fn run(self) -> Result<Status, Failure> {
        let mut pending = Vec::new();
        for name in self.folder.names(ReviewStatus::Pending)? {
            pending.extend(self.folder.read(&name, ReviewStatus::Pending)?.map(|snapshot| (name, snapshot)));
        }
        if pending.is_empty() {
            output::print(&format!("no pending snapshots in {}\n", output::display_name(&self.folder.path)))?;
            return Ok(Status::Done);
        }
        let (mut accepted, mut rejected) = (0, 0);
        for (index, (name, new)) in pending.iter().enumerate() {
            let title = format!("[{}/{}] {}", index + 1, pending.len(), printable(name));
            match self.ask(&title, name, new)? {
                'a' => {
                    let target = self.folder.file(name, ReviewStatus::Accepted);
                    std::fs::rename(self.folder.file(name, ReviewStatus::Pending), &target)
                        .map_err(Error::file(&target))?;
                    accepted += 1;
                }
                'r' => {
                    self.folder.remove(name, ReviewStatus::Pending)?;
                    rejected += 1;
                }
                'q' => break,
                _ => {}
            }
        }
        let left = pending.len() - accepted - rejected;
        output::print(&format!("{accepted} accepted, {rejected} rejected, {left} still pending\n"))?;
        Ok(Status::findings_if(left > 0))
    }

    /// Shows one snapshot until it has a verdict.
    fn ask(&self, title: &str, name: &str, new: &SnapshotFile) -> Result<char, Failure> {
        let old = self.folder.read(name, ReviewStatus::Accepted)?.map(|old| old.body).unwrap_or_default();
        let difference = Difference::new(&old, &new.body);
        let samples = self.samples(&old, new);
        let (height, width) = Term::stdout()
            .size_checked()
            .map_or((40, 120), |(height, width)| (usize::from(height), usize::from(width)));
        let room = (height.saturating_sub(12) / 4).max(3);
        let rules = difference.rules.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        let mut lines = vec![String::new(), format!("{} {rules}", paint(STRONG, title))];
        lines.extend(snapshots::painted_diff(&difference.lines, 2 * room));
        let mut shown = 0;
        loop {
            match &samples {
                Ok(samples) => lines.extend(
                    samples
                        .get(shown)
                        .into_iter()
                        .flat_map(|sample| sample.lines(shown + 1, samples.len(), room, width)),
                ),
                Err(cause) => lines.push(paint(FAINT, format!("the texts cannot be shown: {}", printable(cause)))),
            }
            lines.push(format!(
                "\n{}ccept  {}eject  {}kip  {}ext edit  {}iff in full  {}uit",
                key("a"),
                key("r"),
                key("s"),
                key("n"),
                key("d"),
                key("q")
            ));
            output::print_lines(&std::mem::take(&mut lines))?;
            match read_answer() {
                'n' => shown = (shown + 1) % samples.as_ref().map_or(1, |samples| samples.len().max(1)),
                'd' => lines = snapshots::painted_diff(&difference.lines, usize::MAX),
                verdict => return Ok(verdict),
            }
        }
    }

    /// Replays the log as `test` did, for the texts that a snapshot does not hold.
    fn samples(&self, old: &str, new: &SnapshotFile) -> Result<Vec<ShownEdit>, String> {
        let arguments =
            ReplayArguments::restore(&new.options, &self.folder).ok_or("the snapshot does not say how it was made")?;
        let describe = |failure: Failure| failure.to_string();
        let (policy, options) =
            (arguments.policy.compile().map_err(describe)?, arguments.input.options().map_err(describe)?);
        let file = logs::find_one(&self.folder.path.join(&new.input_file)).map_err(|error| error.to_string())?;
        let file = file.ok_or_else(|| format!("{} is gone", new.input_file))?;
        let bytes = file.read().map(noting_damage).map_err(|error| error.to_string())?;
        let log = arguments.pauses.replay(&bytes, &options).map_err(|error| error.to_string())?;
        let known: foldhash::HashSet<&str> = old.lines().collect();
        let (mut writer, mut samples) = (SnapshotWriter::new(&log), Vec::new());
        let observe = |request, outcome: &Outcome<'_>| {
            let earlier = writer.edits.len();
            writer.observe(request, outcome);
            for edit in writer.edits[earlier..].iter().filter(|edit| !known.contains(edit.line.as_str())) {
                let item = &outcome.draft.items[edit.item.index];
                let [before, after] =
                    [Content::original(item.message), item.content()].map(|content| content.text().into_owned());
                samples.push(ShownEdit {
                    title: format!("request {}, {}", request.index() + 1, edit.line.trim()),
                    before,
                    after,
                });
            }
        };
        log.under(&policy, |guarded| guarded.run(Detail::Edits, observe));
        let is_current = writer.body() == new.body;
        is_current
            .then_some(samples)
            .ok_or_else(|| "the policy or the log has changed since; run `secateur test` again".to_owned())
    }
}

impl ShownEdit {
    fn lines(&self, number: usize, count: usize, room: usize, width: usize) -> Vec<String> {
        let mut lines = vec![String::new(), paint(STRONG, format!("edit {number} of {count}: {}", self.title))];
        for (word, style, text) in [("before", BAD, &self.before), ("after", GOOD, &self.after)] {
            let all: Vec<&str> = text.lines().collect();
            let line = |line: &&str| {
                format!(
                    "{} {}",
                    paint(style, "│"),
                    console::truncate_str(&printable(&line.replace('\t', "  ")), width.saturating_sub(3), "…")
                )
            };
            lines.push(paint(style, word));
            if all.len() <= room {
                lines.extend(all.iter().map(line));
                continue;
            }
            let half = room / 2;
            lines.extend(all[..half].iter().map(line));
            lines.push(paint(FAINT, format!("┊ {} more lines", all.len() - 2 * half)));
            lines.extend(all[all.len() - half..].iter().map(line));
        }
        lines
    }
}

fn key(letter: &str) -> String {
    paint(STRONG, format!("[{letter}]"))
}

/// The end of the input means quit, so that nothing is ever accepted by default.
fn read_answer() -> char {
    loop {
        let answer = if io::stdin().is_terminal() && Term::stdout().is_term() {
            match Term::stdout().read_key() {
                Ok(Key::Char(letter)) => Some(letter),
                Ok(Key::Escape | Key::CtrlC) | Err(_) => Some('q'),
                Ok(_) => None,
            }
        } else {
            io::stdin().lock().lines().next().and_then(Result::ok).map_or(Some('q'), |line| line.trim().chars().next())
        };
        if let Some(answer) =
            answer.map(|letter| letter.to_ascii_lowercase()).filter(|letter| "arsndq".contains(*letter))
        {
            return answer;
        }
    }
}
