//! Hosts the engine: finds a request's records, evaluates it, makes its new edits durable, and
//! closes its account once the reply has ended.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::account::{self, AccountEntry, AccountSums, OpenAccount};
use super::body::BodyError;
use super::bookmarks::Bookmarks;
use super::files::{ExpiringFolder, Recording};
use super::forecast::{Delivery, Forecast};
use super::ledger::{Ledger, Saved, Search};
use super::names::{Names, Naming, Visit};
use super::refusals::{RefusedKinds, Remedy, Sent};
use super::reload::LivePolicy;
use super::report::{Finding, Handling, shortened};
use super::usage::{PendingUsage, UsageMemory};
use super::{locked, mending, outage};
use crate::base::Digest;
use crate::base::time::Milliseconds;
use crate::base::wording::counted;
use crate::conversation::{Envelope, Usage};
use crate::error::Error;
use crate::evaluate::{Archive, Bookkeeping, Options, Outcome, PREFIX, Reach, Request};
use crate::prune::{Policy, Pruned};
use crate::read::ReplyUsage;
use crate::read::api::{self, Endpoint, Purpose};
use crate::state::Record;

/// After a lost race the request is a recorded one, which cannot lose again unless the store forgets.
const ATTEMPTS: usize = 3;

const NOT_RECORDED: &str = "this request is not recorded, so only what is not yet sent can change";
const TAKEN_BACK: &str = "the provider has just refused this request with such edits";
const OPTED_OUT: &str = "its header asks for no new edit";

pub(super) struct Engine {
    pub policy: LivePolicy,
    pub ledger: Ledger,
    pub names: Names,
    pub shadow: bool,
    pub options: Options,
    pub record: Option<ExpiringFolder>,
    pub archive: Option<ExpiringFolder>,
    pub usage: UsageMemory,
    pub refused_kinds: RefusedKinds,
    pub bookmarks: Bookmarks,
    /// Of this process's requests.
    pub sums: Mutex<AccountSums>,
}

/// What a request says outside its body.
#[derive(Clone)]
pub(super) struct RequestContext {
    /// Absent if the body is only read for the guards.
    pub endpoint: Option<Endpoint>,
    pub upstream: String,
    pub betas: String,
    pub credential: Digest,
    pub now: Milliseconds,
    pub wants_new_edits: bool,
    pub asks_for_summary: bool,
    /// Present if the provider has just refused the request.
    pub remedy: Option<Remedy>,
}

pub(super) struct Prepared {
    /// Absent if the request goes on as it came.
    pub body: Option<Vec<u8>>,
    pub finding: Finding,
    pub follow_up: Option<FollowUp>,
}

/// What is left to do once the provider has accepted the request.
pub(super) struct FollowUp {
    /// What was sent while the store was down. A refused request leaves none, so that its retry can still be edited.
    pub unsaved: Vec<Arc<Record>>,
    /// Present if the store has a record of the request, which a refusal must undo.
    pub sent: Option<Sent>,
    awaited: Option<PendingUsage>,
    visit: Option<Visit>,
    account: OpenAccount,
    recording: Option<Recording>,
}

/// What is left to write down once the reply has ended.
pub(super) struct FinalWrites {
    pub entry: AccountEntry,
    recording: Option<(Recording, ReplyUsage, Option<Usage>)>,
}

struct Settled<'r> {
    outcome: Outcome<'r>,
    /// What the log says before the summary.
    circumstance: Option<&'static str>,
    is_saved: bool,
}

impl Engine {
    pub fn guards_secrets(&self) -> bool {
        !self.shadow && !self.policy.current().program.guards.is_empty()
    }

    pub fn prepare(&self, context: &RequestContext, body: &Bytes) -> Result<Prepared, BodyError> {
        let Some(endpoint) = &context.endpoint else { return self.redact(body) };
        let within = endpoint.request_within(body);
        let (before, after) = (&body[..within.range.start], &body[within.range.end..]);
        let mut input = body.slice(within.range.clone());
        if within.is_base64 {
            let text = String::from_utf8_lossy(&input).replace("\\/", "/");
            input = BASE64_STANDARD
                .decode(text)
                .map_err(|_| BodyError::Unreadable("its request is not Base64".to_owned()))?
                .into();
        }
        let model = self.options.model.clone().or(endpoint.model.clone()).or(within.model);
        let options = Options { model, format: Some(within.format), ..self.options.clone() };
        let policy = self.policy.current();
        let amend = |envelope: &mut Envelope<'_>| {
            api::read_header(&context.betas, envelope);
            envelope.is_for_summarising |= context.asks_for_summary;
        };
        let prune = |request: Request<'_>| self.prune(context, endpoint.purpose, &policy, &input, request);
        let mut bookmark = self.bookmarks.take(&input);
        let prepared = policy.with_request(bookmark.as_mut(), &input, &options, &amend, prune);
        bookmark.into_iter().for_each(|bookmark| self.bookmarks.put(bookmark));
        let prepared = prepared.map_err(|error| BodyError::Unreadable(Error::from(error).to_string()))??;
        let wrap = |pruned: Vec<u8>| {
            let pruned = if within.is_base64 { BASE64_STANDARD.encode(pruned).into_bytes() } else { pruned };
            if before.is_empty() { pruned } else { [before, &pruned, after].concat() }
        };
        Ok(Prepared { body: prepared.body.map(wrap), ..prepared })
    }

    /// For a body on a path that carries no conversation which a reader knows.
    fn redact(&self, body: &[u8]) -> Result<Prepared, BodyError> {
        let redacted = crate::guard::redact_unknown(&self.policy.current().program, body, &self.options);
        let redacted = redacted.map_err(|error| BodyError::Unreadable(error.cause))?;
        let summary = redacted.as_ref().map_or("passed through".to_owned(), |redacted| {
            format!("{} redacted by guards", counted(redacted.redactions.len(), "text"))
        });
        let body = redacted.map(|redacted| redacted.text.into_bytes());
        Ok(Prepared { body, finding: Finding::new(Handling::Passed, summary), follow_up: None })
    }

    fn prune(
        &self,
        context: &RequestContext,
        purpose: Purpose,
        policy: &Policy,
        input: &Bytes,
        request: Request<'_>,
    ) -> Result<Prepared, BodyError> {
        let is_reply = purpose == Purpose::Reply;
        let upstream_and_model = (context.upstream.clone(), shortened(request.model_id.unwrap_or("an unnamed model")));
        // A shadow run's placeholders reach no model, so nothing need stand behind them.
        let folder = self.archive.as_ref().filter(|_| !self.shadow && is_reply).map(|folder| folder.path.join(PREFIX));
        let folder: Option<Cow<'_, str>> = folder.as_ref().map(|folder| folder.to_string_lossy());
        let naming = Naming::new(&self.names, &self.ledger, context, &request.document.envelope);
        let name = |lineage: &_| naming.name(lineage);
        let mut request = Request {
            now: Some(context.now),
            archive: folder.as_deref().map(|prefix| Archive { prefix, conversation: &name }),

            upstream: &context.upstream,
            refused_kinds: self.refused_kinds.of(&upstream_and_model),
            ..request
        };
        if !context.wants_new_edits {
            request.reach = Reach::Redactions(OPTED_OUT);
        }
        match context.remedy {
            Some(Remedy::DropThinking) => request.has_stale_thinking = true,
            Some(Remedy::TakeBack { suspect }) => {
                request.refused_kinds = request.refused_kinds.with(suspect.kinds());
                request.reach =
                    if context.wants_new_edits { Reach::UnsentOrRedacted(TAKEN_BACK) } else { request.reach };
            }
            None => {}
        }
        let mut awaited = self.usage.await_usage(&request);
        if let Some(previous) = awaited.as_ref().and_then(|awaited| awaited.previous.as_ref()) {
            request.tokens_per_char = previous.calibration.tokens_per_char();
            request.is_cached |= previous.is_cached;
        }

        let Settled { outcome, circumstance, is_saved } = match self.settle(policy, request, purpose, context.now) {
            Err(_) if mending::mend_opening(&self.ledger, policy, request, context.now) => {
                self.settle(policy, request, purpose, context.now)
            }
            settled => settled,
        }?;
        let delivery = if self.shadow { Delivery::AsItCame } else { Delivery::Pruned };
        let forecast = is_reply.then(|| Forecast::new(&outcome.scope(&policy.program, &request), delivery));
        let conversation = name(&outcome.bookkeeping.lineage);
        if let Some((awaited, forecast)) = awaited.as_mut().zip(forecast.as_ref()).filter(|_| !self.shadow) {
            let addition = awaited.addition.filter(|_| !forecast.changes_history());
            awaited.addition = addition.map(|addition| addition.less(forecast.removed_from_new));
        }
        let pruned = Pruned::new(input, outcome).map_err(|error| BodyError::Internal(error.to_string()))?;
        let body = (pruned.is_changed() && !self.shadow).then(|| pruned.to_vec());
        let own_record = pruned.bookkeeping.new_records.last().filter(|_| is_saved).cloned();
        let sent = own_record.map(|record| Sent {
            record,
            was_repeat: pruned.decisions.repeated,
            lacked_thinking: pruned.decisions.thinking_dropped > 0,
            upstream_and_model,
        });
        let unsaved = if is_saved { Vec::new() } else { pruned.bookkeeping.new_records };
        let follow_up = forecast.map(|forecast| {
            let (model, conversation, sums) =
                (request.model_id.map(shortened), conversation.clone(), AccountSums::default());
            let entry = AccountEntry {
                version: account::VERSION,
                nonce: super::random() as u32,
                time: context.now,
                conversation,
                model,
                shadow: self.shadow,
                sums,
            };
            let long_window = request.document.envelope.asks_for_long_window;
            let guarded = || request.redacted.map_or_else(|| input.clone(), |redacted| redacted.text.clone().into());
            let recording = self.record.as_ref().map(|_| Recording { request: guarded(), long_window });
            FollowUp {
                unsaved,
                sent,
                awaited,
                visit: naming.visit(),
                account: OpenAccount { entry, model: request.model, forecast },
                recording,
            }
        });
        let finding = Finding {
            tokens_per_char: request.tokens_per_char,
            conversation,
            ..Finding::of(pruned.decisions, circumstance)
        };
        Ok(Prepared { body, finding, follow_up })
    }

    /// Decides, and makes the decision durable. No edit is made that the store has not taken.
    fn settle<'r>(
        &self,
        policy: &Policy,
        mut request: Request<'r>,
        purpose: Purpose,
        now: Milliseconds,
    ) -> Result<Settled<'r>, BodyError> {
        let decide = |request: &Request<'r>, search: &Search<'_>| {
            let outcome = policy.decide(request, Some(search));
            let may_lack_edits = search.may_have_missed(&outcome.bookkeeping.lineage) && !self.shadow;
            if may_lack_edits { Err(BodyError::NeedsStore(outage::EDITS_UNKNOWN)) } else { Ok(outcome) }
        };
        let mut search = self.ledger.search(now);
        if purpose != Purpose::Reply {
            // No later request builds on this one. It still goes to the provider, so redactions run.
            let is_count = purpose == Purpose::TokenCount;
            let outcome = decide(&Request { reach: Reach::UnsentOrRedacted(NOT_RECORDED), ..request }, &search)?;
            return Ok(Settled {
                outcome,
                circumstance: Some(if is_count { "a token count" } else { "a compaction" }),
                is_saved: false,
            });
        }
        for _ in 0..ATTEMPTS {
            let mut outcome = decide(&request, &search)?;
            if let Some(archive) = self.archive.as_ref().filter(|_| !self.shadow)
                && let Err(error) = archive.archive(&outcome.bookkeeping.lineage, &outcome.draft.archived)
            {
                tracing::warn!("the archive takes no file, so this request is pruned as if there were none: {error}");
                request.archive = None;
                outcome = decide(&request, &search)?;
            }
            let Bookkeeping { lineage, new_records } = &outcome.bookkeeping;
            match search.save(lineage, new_records) {
                Saved::Yes => {
                    return Ok(Settled { circumstance: gap_in_records(&request, &outcome), outcome, is_saved: true });
                }
                Saved::AnotherWasFirst => search = self.ledger.search(now),
                Saved::StoreIsDown if outage::cannot_wait(&policy.program, &outcome) && !self.shadow => {
                    return Err(BodyError::NeedsStore(outage::WOULD_SHOW));
                }
                Saved::StoreIsDown => break,
            }
        }
        let outcome = decide(&Request { reach: Reach::Nothing, ..request }, &search)?;
        Ok(Settled { outcome, circumstance: Some("the store is down"), is_saved: false })
    }

    /// Takes in what the reply has reported. It does not block.
    pub fn learn(
        &self,
        FollowUp { awaited, visit, account, recording, .. }: FollowUp,
        reported: ReplyUsage,
    ) -> FinalWrites {
        visit.into_iter().for_each(Visit::accepted);
        let tokens_per_char = awaited.zip(reported.usage).and_then(|(awaited, usage)| self.usage.learn(awaited, usage));
        let (entry, unpruned) = account.settle(reported, tokens_per_char);
        *locked(&self.sums) += entry.sums;
        FinalWrites { entry, recording: recording.map(|recording| (recording, reported, unpruned)) }
    }

    pub fn close(&self, FinalWrites { entry, recording }: FinalWrites) {
        if let Some((folder, (recording, reported, unpruned))) = self.record.as_ref().zip(recording)
            && let Err(error) = folder.record(&entry, &recording, reported, unpruned)
        {
            tracing::warn!("a request is missing from {}: {error}", folder.path.display());
        }
        self.ledger.add_account(entry);
    }
}

fn gap_in_records(request: &Request<'_>, outcome: &Outcome<'_>) -> Option<&'static str> {
    let has_history = !request.document.exchanges.is_empty() && !request.document.envelope.held_by_server;
    match outcome.bookkeeping.lineage.records.first() {
        // On every request, this is the sign of a client that rewrites its own history.
        None if has_history => Some("no earlier request of this conversation is recorded"),
        Some(oldest) if oldest.parent.is_some() => Some("the store has lost the first requests of this conversation"),
        _ => None,
    }
}
