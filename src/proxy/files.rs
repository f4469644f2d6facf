//! The two folders that hold whole conversations, and so exist only where the user asks for them:
//! the recorded requests, and the archive of what was pruned.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::ledger::Ledger;
use super::store::clock::{LEAP, expiry};
use crate::base::time::{self, HOUR, Milliseconds};
use crate::base::{files, limits};
use crate::conversation::Usage;
use crate::evaluate::{ArchivedText, PREFIX, conversation_at, conversations_in};
use crate::read::ReplyUsage;
use crate::state::Lineage;

/// A folder with an entry for each conversation, which expires with that conversation's records.
pub(super) struct ExpiringFolder {
    pub path: PathBuf,
    /// When anything in it last changed before this process came.
    last_use: Milliseconds,
    /// The hour of the last sweep.
    swept: AtomicI64,
    /// Nothing is dated earlier than this, lest a clock in the past make it expire.
    trusted: AtomicI64,
}

/// A request as the client sent it, until its usage is known.
pub(super) struct Recording {
    pub request: axum::body::Bytes,
    pub long_window: bool,
}

/// Nothing else in a folder is ever deleted.
fn is_ours(entry: &Path) -> bool {
    let name = entry.file_name().unwrap_or_default().to_string_lossy();
    let id = name.strip_prefix(PREFIX).and_then(|rest| rest.split(['-', '.']).next());
    id.is_some_and(|id| conversation_at(id) == Some(id))
}

fn changed(path: &Path) -> io::Result<Milliseconds> {
    Ok(time::since_epoch(path.symlink_metadata()?.modified()?))
}

fn set_changed(path: &Path, moment: Milliseconds) -> io::Result<()> {
    let mut options = File::options();
    // Windows opens a folder only with FILE_FLAG_BACKUP_SEMANTICS, and dates only what is open for writing.
    #[cfg(windows)]
    std::os::windows::fs::OpenOptionsExt::custom_flags(options.write(true), 0x0200_0000);
    let moment = SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(moment.unsigned_abs()));
    options.read(true).open(path)?.set_modified(moment.ok_or(io::ErrorKind::InvalidInput)?)
}

/// Cuts off what a full disk or a kill has left of a line, since it would spoil the next.
fn end_with_whole_line(mut log: &File) -> io::Result<()> {
    let mut line = Vec::new();
    let length = log.metadata()?.len();
    log.seek(SeekFrom::Start(length.saturating_sub(1))).and_then(|_| log.read_to_end(&mut line))?;
    if matches!(line[..], [] | [b'\n']) {
        return Ok(());
    }
    log.rewind()?;
    let last = BufReader::new(log).split(b'\n').try_fold(line, |_, line| line)?;
    match serde_json::from_slice::<serde::de::IgnoredAny>(&last) {
        Ok(_) => log.write_all(b"\n"),
        Err(_) => log.set_len(length.saturating_sub(last.len() as u64)),
    }
}

impl ExpiringFolder {
    pub fn open(path: &Path) -> io::Result<Self> {
        files::create_private_folder(path)?;
        let entries = fs::read_dir(path)?.filter_map(|entry| changed(&entry.ok()?.path()).ok());
        let last_use = entries.fold(time::since_epoch(path.metadata()?.modified()?), Milliseconds::max);
        // A folder that takes no file is better found out now.
        tempfile::tempfile_in(path)?;
        Ok(Self { path: std::path::absolute(path)?, last_use, swept: (-1).into(), trusted: last_use.into() })
    }

    /// The store remembers what the clock has shown, so nothing is deleted while that is down.
    pub fn sweep(&self, ledger: &Ledger, now: Milliseconds) -> io::Result<()> {
        let subject = self.path.to_string_lossy();
        if self.swept.load(Ordering::Relaxed) == now / HOUR {
            return Ok(());
        }
        let Some(trusted) = ledger.ask(|store| store.trusted_time(&subject, now, || Ok(self.last_use))) else {
            return Ok(());
        };
        self.swept.store(now / HOUR, Ordering::Relaxed);
        self.trusted.store(trusted, Ordering::Relaxed);
        let sweep = |entry: PathBuf| match changed(&entry)? {
            // What a clock in the future has dated would otherwise stay until then.
            changed if changed > now.max(trusted).saturating_add(LEAP) => set_changed(&entry, now.max(trusted)),
            changed if expiry(changed) > now.min(trusted) => Ok(()),
            _ if entry.is_dir() => fs::remove_dir_all(entry),
            _ => fs::remove_file(entry),
        };
        let entries = fs::read_dir(&self.path)?.filter_map(|entry| Some(entry.ok()?.path()));
        let failures = entries.filter(|entry| is_ours(entry)).filter_map(|entry| sweep(entry).err());
        // Another proxy may be sweeping too.
        failures.filter(|error| error.kind() != io::ErrorKind::NotFound).last().map_or(Ok(()), Err)
    }

    /// Starts an entry's lifetime again, if it exists.
    fn keep_alive(&self, entry: &Path) -> io::Result<()> {
        let now = time::since_epoch(SystemTime::now()).max(self.trusted.load(Ordering::Relaxed));
        if changed(entry).is_ok_and(|changed| changed / HOUR < now / HOUR) { set_changed(entry, now) } else { Ok(()) }
    }

    /// Writes the files that new edits name, and keeps alive those that earlier edits do.
    pub fn archive(&self, lineage: &Lineage, texts: &[ArchivedText]) -> io::Result<()> {
        for ArchivedText { path, text } in texts {
            let folder = Path::new(path).parent().unwrap_or(&self.path);
            if !Path::new(path).exists() {
                files::create_private_folder(folder)?;
                let mut draft = tempfile::NamedTempFile::new_in(folder)?;
                draft.write_all(text.as_bytes())?;
                draft.as_file().sync_data()?;
                draft.persist(path)?;
            }
            self.keep_alive(folder)?;
        }
        archived_under(lineage).iter().try_for_each(|name| self.keep_alive(&self.path.join(format!("{PREFIX}{name}"))))
    }

    /// Adds a line to the conversation's log, in the format `requests`.
    pub fn record(
        &self,
        entry: &super::AccountEntry,
        recording: &Recording,
        reported: ReplyUsage,
        unpruned: Option<Usage>,
    ) -> io::Result<()> {
        let figures = |usage: Usage| {
            json!({
                "input_tokens": usage.uncached,
                "cache_read_input_tokens": usage.read,
                "cache_creation_input_tokens": usage.written,
                "cache_creation": { "ephemeral_1h_input_tokens": usage.written_for_long },
                "output_tokens": reported.output.tokens,
            })
        };
        let mut envelope = json!({
            "time": jiff::Timestamp::from_millisecond(entry.time).ok(),
            "model": entry.model,
            "long_window": recording.long_window.then_some(true),
            "response": reported.usage.map(|usage| json!({ "usage": figures(usage) })),
            "unpruned_usage": unpruned.map(figures),
        });
        envelope.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
        let mut line = envelope.to_string().into_bytes();
        line.pop();
        line.extend(br#","request":"#);
        let request = String::from_utf8_lossy(&recording.request);
        // In JSON, a line break can only be white space.
        let mut request = request.trim_start_matches('\u{feff}').replace(['\n', '\r'], " ");
        for credential in crate::read::texts::credentials(&request).into_iter().rev() {
            request.replace_range(credential.start()..credential.end(), "null");
        }
        line.extend(request.as_bytes());
        line.extend(b"}\n");
        // A request without a name has no message.
        entry.conversation.as_ref().map_or(Ok(()), |conversation| self.append(conversation, &line))
    }

    /// Each request repeats the ones before it, so a long conversation outgrows what one log may hold.
    /// It also goes on in the next while a suspended proxy has one locked.
    fn append(&self, conversation: &str, line: &[u8]) -> io::Result<()> {
        for part in 1_u32.. {
            let suffix = if part == 1 { String::new() } else { format!("-{part}") };
            let path = self.path.join(format!("{PREFIX}{conversation}{suffix}.jsonl"));
            let mut log = files::append_privately(&path)?;
            if !files::lock_soon(&log)? {
                continue;
            }
            end_with_whole_line(&log)?;
            let length = log.metadata()?.len();
            if length + line.len() as u64 <= limits::INPUT_BYTES as u64 {
                let written = log.write_all(line).inspect_err(|_| drop(log.set_len(length)));
                return written.and(self.keep_alive(&path));
            }
            self.keep_alive(&path)?;
        }
        Err(io::ErrorKind::FileTooLarge.into())
    }
}

/// The conversations whose folders a request's earlier edits name. A fork has edits from before it had its own name.
pub(super) fn archived_under(lineage: &Lineage) -> std::collections::BTreeSet<&str> {
    let blocks = lineage.records.iter().flat_map(|record| &record.edits).flat_map(|edit| edit.blocks.iter());
    let texts = blocks.filter_map(|block| match block {
        crate::conversation::BlockEdit::Text(text) => Some(text.escaped().source()),
        _ => None,
    });
    texts.flat_map(conversations_in).collect()
}
