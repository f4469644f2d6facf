//! The names of conversations, under which their recordings, archives and accounts are kept.
//!
//! Records cannot give a name, since all who send the same messages share them. So each request
//! leaves an *end* at its record, with its conversation's name, and the one request that takes that
//! end away carries the name on. Any other starts a new name. Where it is unclear whose an end is,
//! no one gets it: that splits one conversation, and a guess could mix two.
//!
//! In the store, an end is the mark `waiting/CREDENTIAL/SENDER/FATE/TIME/NAME`. The mark
//! `sent/CREDENTIAL/SENDER/NAME` is never taken, and shows who has been there.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use axum::http::request::Parts;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::engine::RequestContext;
use super::ledger::Ledger;
use super::store::clock::expiry;
use super::store::{ACCOUNT_LIFETIME, Store, StoreError};
use super::{locked, random};
use crate::base::Digest;
use crate::base::time::{self, Milliseconds};
use crate::conversation::Envelope;
use crate::evaluate::conversation_at;
use crate::read::api::Purpose;
use crate::state::{Key, Lineage};

const REMEMBERED_ENDS: u64 = 10_000;
/// Changes that one outage can leave to be made after it.
const MOST_UNSAVED: usize = 100_000;
/// Each lost race for an end is one that another request has won, so only a damaged mark uses them all.
const ATTEMPTS: usize = 256;

/// What tells one client's credential from another's.
pub(super) fn credential(head: &Parts) -> Digest {
    const HEADERS: [&str; 5] = ["authorization", "x-api-key", "api-key", "x-goog-api-key", "ocp-apim-subscription-key"];
    let in_headers = HEADERS.iter().filter_map(|name| head.headers.get(*name)?.to_str().ok());
    // Of AWS's signature, only the key's id is the same in the next request.
    let in_headers =
        in_headers.map(|value| value.strip_prefix("AWS4-").and_then(|rest| rest.split('/').next()).unwrap_or(value));
    let in_query = head.uri.query().unwrap_or_default().split('&').filter(|pair| pair.starts_with("key="));
    Digest::of(in_headers.chain(in_query).collect::<Vec<_>>().join("\n").as_bytes())
}

pub(super) struct Names {
    /// The ends that this process has left, by their place and their asker, for when the store has none to give.
    ends: Cache<(Key, String), OpenEnd>,
    unsaved: Arc<Mutex<VecDeque<EndChange>>>,
    /// Held while those are written, so that no request overtakes them.
    saving: Mutex<()>,
    started: Milliseconds,
}

#[derive(Clone)]
struct OpenEnd {
    place: Key,
    asker: String,
    time: Milliseconds,
    name: String,
}

#[derive(Clone)]
enum EndChange {
    Left(OpenEnd),
    Taken(OpenEnd),
    /// The provider did not accept the request, so the same one again is a retry.
    Failed(OpenEnd),
}

/// The naming of one request, which happens when its name is first needed.
pub(super) struct Naming<'r> {
    names: &'r Names,
    ledger: &'r Ledger,
    context: &'r RequestContext,
    sender: Digest,
    names_user: bool,
    name: OnceLock<Option<String>>,
    visit: Mutex<Option<Visit>>,
}

/// A request that has left an end. If this is dropped before it is accepted, the request has failed.
pub(super) struct Visit {
    on_failure: Option<EndChange>,
    unsaved: Arc<Mutex<VecDeque<EndChange>>>,
}

/// The askers whose ends a request may take. It looks no further than the closest that has been at a place.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// Those with its credential, system prompt, tools and user id.
    Same,
    Credential,
    Anyone,
}

enum Predecessor {
    Named(String),
    Unknown,
    /// The store has the record that the request extends, but no sign of who sent it.
    Unmarked,
}

impl OpenEnd {
    fn mark(&self, fate: &str) -> String {
        format!("waiting/{}/{fate}/{:012x}/{}", self.asker, self.time, self.name)
    }
}

/// The name goes into paths, so a damaged one is none.
fn name_in(mark: &str) -> Option<String> {
    mark.rsplit('/').next().and_then(conversation_at).map(str::to_owned)
}

fn short(digest: Digest) -> String {
    digest.to_string()[..12].to_owned()
}

impl EndChange {
    fn make(&self, store: &dyn Store) -> Result<(), StoreError> {
        let (Self::Left(end) | Self::Taken(end) | Self::Failed(end)) = self;
        let place = end.place.to_string();
        let add = |marks: &[String]| store.add_marks(&place, marks, end.time, expiry(end.time) - end.time).map(drop);
        match self {
            Self::Left(_) => add(&[end.mark("asked"), format!("sent/{}/{}", end.asker, end.name)]),
            Self::Taken(_) => store.take_mark(&place, &end.mark("asked")).map(drop),
            Self::Failed(_) if store.take_mark(&place, &end.mark("asked"))? => add(&[end.mark("failed")]),
            Self::Failed(_) => Ok(()),
        }
    }

    fn postpone(self, unsaved: &Mutex<VecDeque<Self>>) {
        let mut unsaved = locked(unsaved);
        let has_room = unsaved.len() < MOST_UNSAVED;
        unsaved.extend(has_room.then_some(self));
    }
}

impl Names {
    pub fn new() -> Self {
        let ends = Cache::builder().max_capacity(REMEMBERED_ENDS).eviction_policy(EvictionPolicy::lru()).build();
        Self { ends, unsaved: Arc::default(), saving: Mutex::default(), started: time::since_epoch(SystemTime::now()) }
    }

    pub fn keep_up(&self, ledger: &Ledger) {
        ledger.ask(|store| self.catch_up(store));
    }

    fn catch_up(&self, store: &dyn Store) -> Result<(), StoreError> {
        if locked(&self.unsaved).is_empty() {
            return Ok(());
        }
        let _saving = locked(&self.saving);
        while let Some(change) = { locked(&self.unsaved).front().cloned() } {
            change.make(store)?;
            locked(&self.unsaved).pop_front();
        }
        Ok(())
    }
}

impl Visit {
    pub fn accepted(mut self) {
        self.on_failure = None;
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.on_failure.take().into_iter().for_each(|change| change.postpone(&self.unsaved));
    }
}

impl<'r> Naming<'r> {
    pub fn new(names: &'r Names, ledger: &'r Ledger, context: &'r RequestContext, envelope: &Envelope<'_>) -> Self {
        let (name, visit) = Default::default();
        Self { names, ledger, context, sender: envelope.sender, names_user: envelope.names_user, name, visit }
    }

    /// The name of the request's conversation. `None` for a request without a message, and for a token count
    /// or a compaction whose conversation is not known.
    pub fn name(&self, lineage: &Lineage) -> Option<String> {
        self.name.get_or_init(|| self.choose(lineage)).clone()
    }

    pub fn visit(&self) -> Option<Visit> {
        locked(&self.visit).take()
    }

    /// No later request builds on a token count or a compaction, so they neither take an end nor leave one.
    fn only_looks(&self) -> bool {
        self.context.endpoint.as_ref().is_none_or(|endpoint| endpoint.purpose != Purpose::Reply)
    }

    /// The credential's part is too short to give one away, and differs from place to place.
    fn credential_at(&self, place: Key) -> String {
        Digest::of([self.context.credential.0, place.history.0].as_flattened()).to_string()[..8].to_owned()
    }

    fn asker_at(&self, place: Key) -> String {
        format!("{}/{}", self.credential_at(place), short(self.sender))
    }

    /// How the marks of those askers open.
    fn scope_at(&self, scope: Scope, place: Key) -> String {
        match scope {
            Scope::Same => self.asker_at(place),
            Scope::Credential => self.credential_at(place),
            Scope::Anyone => String::new(),
        }
    }

    fn choose(&self, lineage: &Lineage) -> Option<String> {
        let (own, parent) = lineage.last_step()?;
        // Many users share a first request, so its ends are given only on better evidence.
        let root = lineage.records.first().filter(|first| first.parent.is_none()).map(|first| first.key);
        let found = self.ledger.ask(|store| {
            self.names.catch_up(store)?;
            self.find(store, own, parent, parent != root)
        });
        let is_store_up = found.is_some();
        let remembered = parent.filter(|_| !self.only_looks());
        let remembered = remembered.and_then(|parent| self.names.ends.remove(&(parent, self.asker_at(parent))));
        // A later record without marks is not an earlier release's: the store has lost them.
        let is_old = lineage.records.iter().all(|record| record.time < Some(self.names.started));
        let mut is_remembered = false;
        let name = match (found, remembered) {
            (Some(Predecessor::Named(name)), _) => Some(name),
            (Some(Predecessor::Unmarked) | None, Some(end)) => {
                is_remembered = true;
                EndChange::Taken(end.clone()).postpone(&self.names.unsaved);
                Some(end.name)
            }
            (Some(Predecessor::Unmarked), None) if is_old => root.and_then(|root| self.inherit(root)),
            _ => None,
        };
        if self.only_looks() {
            return name;
        }
        // A name that is new only for want of the store is not for the retry, which may find the right one.
        let is_makeshift = name.is_none() && !(is_store_up && lineage.is_whole);
        let name = name.unwrap_or_else(|| format!("{:012x}", random() >> 16));
        let end = OpenEnd { place: own, asker: self.asker_at(own), time: self.context.now, name: name.clone() };
        if parent.is_some_and(|parent| is_remembered || !is_store_up || self.is_alone_at(parent, &name)) {
            self.names.ends.insert((own, end.asker.clone()), end.clone());
        }
        let left = EndChange::Left(end.clone());
        if !is_store_up || self.ledger.ask(|store| left.make(store)).is_none() {
            left.postpone(&self.names.unsaved);
        }
        let on_failure = Some(if is_makeshift { EndChange::Taken(end) } else { EndChange::Failed(end) });
        *locked(&self.visit) = Some(Visit { on_failure, unsaved: Arc::clone(&self.names.unsaved) });
        Some(name)
    }

    fn find(
        &self,
        store: &dyn Store,
        own: Key,
        parent: Option<Key>,
        is_under_way: bool,
    ) -> Result<Predecessor, StoreError> {
        if let Some(name) = self.take(store, own, &format!("{}/failed/", self.asker_at(own)), true)? {
            return Ok(Predecessor::Named(name));
        }
        let Some(parent) = parent else { return Ok(Predecessor::Unknown) };
        for scope in [Scope::Same, Scope::Credential, Scope::Anyone] {
            let (is_own, askers) = (scope == Scope::Same, self.scope_at(scope, parent));
            let may_take = is_under_way || scope != Scope::Anyone;
            if may_take && let Some(name) = self.take(store, parent, &askers, is_own)? {
                return Ok(Predecessor::Named(name));
            }
            let visitors = store.marks(&parent.to_string(), &format!("sent/{askers}"))?;
            let Some(visitor) = visitors.first().map(|mark| name_in(mark)) else { continue };
            let is_alone = visitors.iter().all(|mark| name_in(mark) == visitor);
            // An end at the request's own place is that of an earlier sending, whose reply the client has lost.
            let may_be_retry = is_own || (is_alone && scope == Scope::Credential);
            let retried = if may_be_retry { self.take(store, own, &self.scope_at(scope, own), is_own)? } else { None };
            // Where only this user, who has an id, has come this way, a fork is a rewind or a side request.
            let rewound = visitor.filter(|_| is_own && is_alone && is_under_way && self.names_user);
            return Ok(retried.or(rewound).map_or(Predecessor::Unknown, Predecessor::Named));
        }
        Ok(Predecessor::Unmarked)
    }

    /// Memory cannot know whether another replica has given an end away. So it keeps none where a twin could ask for it.
    fn is_alone_at(&self, place: Key, name: &str) -> bool {
        let visitors =
            self.ledger.ask(|store| store.marks(&place.to_string(), &format!("sent/{}", self.credential_at(place))));
        visitors.is_some_and(|visitors| !visitors.is_empty() && visitors.iter().all(|mark| mark.ends_with(name)))
    }

    /// Takes the newest of the request's `own` ends, or the only one of other askers'.
    fn take(&self, store: &dyn Store, place: Key, askers: &str, is_own: bool) -> Result<Option<String>, StoreError> {
        let place = place.to_string();
        for _ in 0..ATTEMPTS {
            let ends = store.marks(&place, &format!("waiting/{askers}"))?;
            let Some(end) = ends.first().filter(|_| is_own || ends.len() == 1) else { break };
            if self.only_looks() || store.take_mark(&place, end)? {
                return Ok(name_in(end));
            }
        }
        Ok(None)
    }

    /// Release 0.2 named a conversation after its first record. The first one to go on from there keeps that name.
    fn inherit(&self, root: Key) -> Option<String> {
        let name = short(Digest::quick([root.history.0, root.details.0].as_flattened()));
        let claim = |store: &(dyn Store + 'static)| {
            store.add_marks(&name, &["inherited".to_owned()], self.context.now, ACCOUNT_LIFETIME)
        };
        (!self.only_looks() && self.ledger.ask(claim)?).then_some(name)
    }
}
