//! The library's calls, for the TypeScript package that wraps them. `native.ts` has their types.

use std::time::{Duration, SystemTime};

use napi::bindgen_prelude::{BufferSlice, Either, Env};
use napi_derive::napi;
use secateur::{Bookmark, Error, Models, Options, PolicyBuilder};

/// An error's status becomes its `code` in JavaScript.
type Result<T> = napi::Result<T, &'static str>;

const INPUT: &str = "ERR_SECATEUR_INPUT";

fn throw(error: Error) -> napi::Error<&'static str> {
    let code = match error {
        Error::Policy(_) | Error::Setting(_) => "ERR_SECATEUR_POLICY",
        Error::File { .. } => "ERR_SECATEUR_FILE",
        _ => INPUT,
    };
    napi::Error::new(code, error)
}

fn refuse(cause: impl ToString) -> napi::Error<&'static str> {
    napi::Error::new(INPUT, cause)
}

#[napi(object, object_to_js = false)]
pub struct Circumstances {
    pub format: Option<String>,
    pub model: Option<String>,
    pub window: Option<f64>,
    pub now: Option<f64>,
    pub idle_ms: Option<f64>,
}

impl Circumstances {
    fn options(self, models: &Models) -> Result<Options> {
        fn checked<T>(number: Option<f64>, convert: impl Fn(f64) -> Option<T>, cause: &str) -> Result<Option<T>> {
            number.map(|number| convert(number).ok_or_else(|| refuse(cause))).transpose()
        }
        let duration = |milliseconds: f64| (milliseconds >= 0.0).then(|| Duration::from_millis(milliseconds as u64));
        let moment = |now| SystemTime::UNIX_EPOCH.checked_add(duration(now)?);
        let tokens = |tokens: f64| (tokens >= 1.0).then_some(tokens as u32);
        Ok(Options {
            format: self.format.map(|format| format.parse()).transpose().map_err(refuse)?,
            model: self.model,
            window: checked(self.window, tokens, "`window` must be above zero")?,
            now: checked(self.now, moment, "`now` must be after 1970")?,
            idle: checked(self.idle_ms, duration, "`idleMs` must be zero or more")?,
            models: models.clone(),
        })
    }
}

#[napi(object, object_from_js = false)]
pub struct Outcome<'env> {
    /// The pruned bytes or the changes, unless nothing changed.
    pub output: Option<Either<BufferSlice<'env>, String>>,
    pub decisions: Decisions,
    pub state_change: String,
}

#[napi]
pub struct Engine {
    policy: secateur::Policy,
    models: Models,
}

#[napi]
impl Engine {
    #[napi(constructor, catch_unwind)]
    pub fn new(
        policy: String,
        is_source: bool,
        settings: Vec<(String, String)>,
        models: Option<String>,
    ) -> Result<Self> {
        let builder = if is_source { Ok(PolicyBuilder::from_source(&policy)) } else { PolicyBuilder::load(&policy) };
        let set = |builder: PolicyBuilder, (name, value)| builder.set(name, value);
        Ok(Self {
            policy: settings.into_iter().fold(builder.map_err(throw)?, set).compile().map_err(throw)?,
            models: models.as_deref().map(Models::with_json5).transpose().map_err(throw)?.unwrap_or_default(),
        })
    }

    #[napi(catch_unwind)]
    pub fn warnings(&self) -> Vec<String> {
        self.policy.warnings().iter().map(ToString::to_string).collect()
    }

    /// The circumstances come first: reading them can run JavaScript, which must not happen once
    /// the bytes are borrowed. For a request made from objects, `part_bounds` has each part's start and end.
    #[napi(catch_unwind)]
    pub fn prune<'env>(
        &self,
        env: &'env Env,
        circumstances: Circumstances,
        state: &mut State,
        request: &[u8],
        part_bounds: Option<&[u32]>,
    ) -> Result<Outcome<'env>> {
        let options = circumstances.options(&self.models)?;
        let pruned = self.policy.prune_from(&mut state.bookmark, request, Some(&mut state.inner), &options).map_err(
            |error| match error {
                // A place in JSON that the caller never saw would only mislead.
                Error::Input { cause, .. } if part_bounds.is_some() => refuse(cause),
                error => throw(error),
            },
        )?;
        let output = match part_bounds {
            _ if !pruned.is_changed() => None,
            Some(bounds) => {
                let parts = bounds.as_chunks().0.iter().map(|[start, end]| *start as usize..*end as usize);
                pruned.changes(parts).map(Either::B)
            }
            // A buffer that Rust owned would be freed only when the event loop turns.
            None => Some(Either::A(BufferSlice::copy_from(env, pruned.to_vec()).map_err(refuse)?)),
        };
        let decisions = Decisions { inner: pruned.decisions().clone() };
        Ok(Outcome { output, decisions, state_change: pruned.state_change() })
    }
}

#[napi]
#[derive(Default)]
pub struct State {
    inner: secateur::State,
    bookmark: Bookmark,
}

#[napi]
impl State {
    #[napi(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    #[napi(catch_unwind)]
    pub fn merge(&mut self, json: &[u8]) -> Result<()> {
        self.inner.merge_json(json).map_err(throw)
    }

    #[napi(catch_unwind)]
    pub fn save(&self) -> String {
        self.inner.to_json()
    }
}

#[napi]
pub struct Decisions {
    inner: secateur::Decisions,
}

#[napi]
impl Decisions {
    #[napi(getter)]
    pub fn new_edits(&self) -> u32 {
        self.inner.new_edits() as u32
    }

    #[napi(getter)]
    pub fn earlier_edits(&self) -> u32 {
        self.inner.earlier_edits() as u32
    }

    #[napi(getter)]
    pub fn notes(&self) -> Vec<String> {
        self.inner.notes().to_vec()
    }

    #[napi(js_name = "toString", catch_unwind)]
    pub fn summary(&self) -> String {
        self.inner.to_string()
    }

    #[napi(js_name = "toJSON", catch_unwind)]
    pub fn record(&self) -> Result<serde_json::Value> {
        serde_json::to_value(&self.inner).map_err(refuse)
    }
}
