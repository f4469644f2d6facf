//! A command as it is to be started, and the routes that it needs.

use std::ffi::OsString;
use std::fmt::Display;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use axum::http::Uri;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::base::files;
use crate::cli::output::{self, Failure};
use crate::error::Error;
use crate::proxy::{Detour, Route};

/// The environment variables that name a company's HTTP proxy.
pub(super) const PROXY_VARIABLES: [&str; 6] =
    ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

pub(super) struct Launch {
    program: OsString,
    pub arguments: Vec<OsString>,
    variables: Vec<(&'static str, String)>,
    routes: Vec<Route>,
    /// From the options.
    upstream: Option<String>,
    listen: Option<String>,
    /// Whether the policy keeps secrets from the provider.
    pub is_guarded: bool,
    /// Files that the command reads, which last as long as it does.
    scratch: Vec<NamedTempFile>,
}

/// Where a provider is, unless the user has said otherwise.
pub(super) struct UsualPlace<'p> {
    pub url: &'p str,
    pub detours: &'static [Detour],
}

impl<'p> From<&'p str> for UsualPlace<'p> {
    fn from(url: &'p str) -> Self {
        Self { url, detours: &[] }
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The folder that a variable names, or else one in the user's home.
pub(super) fn folder(name: &str, in_home: &str) -> PathBuf {
    variable(name).map_or_else(|| std::env::home_dir().unwrap_or_default().join(in_home), PathBuf::from)
}

/// The working folder and those above it.
pub(super) fn folders_upwards() -> Vec<PathBuf> {
    std::env::current_dir().unwrap_or_default().ancestors().map(Path::to_owned).collect()
}

/// The root of the Git work tree that holds a folder.
pub(super) fn work_tree(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

/// The hosts that a client is to reach without a company's proxy, which could not reach ours.
pub(super) fn with_loopback(exempt: Option<String>) -> String {
    exempt.map_or("127.0.0.1".to_owned(), |known| if known == "*" { known } else { format!("{known},127.0.0.1") })
}

/// Secateur knows a company's proxy only from its environment. It must not go around one that a client's settings name.
pub(super) fn require_company_proxy(source: &str) -> Result<(), Failure> {
    if PROXY_VARIABLES.iter().any(|name| variable(name).is_some()) {
        return Ok(());
    }
    Err(Failure::usage(format!("{source} name an HTTP proxy; export it as HTTPS_PROXY, so that Secateur uses it too")))
}

/// A client's settings, or nothing if there is no such file. One that cannot be read may name a
/// gateway, and to pass over it would send the conversation and the key somewhere else.
pub(super) fn settings<T: Default>(path: &Path, parse: impl Fn(&str) -> Result<T, String>) -> Result<T, Failure> {
    let parsed = match files::read_settings(path) {
        Err(_) if !path.is_file() => return Ok(T::default()),
        Ok(text) if text.trim().is_empty() => return Ok(T::default()),
        text => text.map_err(|error| error.to_string()).and_then(|text| parse(text.trim_start_matches('\u{feff}'))),
    };
    parsed.map_err(|cause| unreadable(path.display(), cause))
}

pub(super) fn unreadable(source: impl Display, cause: impl Display) -> Failure {
    Failure::usage(format!("cannot tell whether {source} sets a base URL: {cause}"))
}

pub(super) fn parse_json(text: &str) -> Result<Value, String> {
    files::parse_json5(text).map_err(|error| Error::from(error).to_string())
}

/// Puts the values of `new` into `settings`.
pub(super) fn merge(settings: &mut Value, new: Value) {
    match (settings, new) {
        (Value::Object(members), Value::Object(new)) => {
            new.into_iter().for_each(|(key, value)| merge(members.entry(key).or_insert(Value::Null), value));
        }
        (old, new) => *old = new,
    }
}

impl Launch {
    pub fn new(command: &[OsString], upstream: Option<String>, listen: Option<String>, is_guarded: bool) -> Self {
        let (variables, routes, scratch) = Default::default();
        Self {
            program: command[0].clone(),
            arguments: command[1..].to_vec(),
            variables,
            routes,
            upstream,
            listen,
            is_guarded,
            scratch,
        }
    }

    /// The URL to give a client in place of the one that it would use. It keeps its path, so that
    /// the client asks for just what it would have. `name` says where the user's URL is from.
    pub fn route<'p>(
        &mut self,
        name: &str,
        users: Option<String>,
        usual: impl Into<UsualPlace<'p>>,
    ) -> Result<String, Failure> {
        self.route_in_parts(name, users, usual).map(|(origin, path)| origin + &path)
    }

    /// The same URL, as its origin and its path.
    pub fn route_in_parts<'p>(
        &mut self,
        name: &str,
        users: Option<String>,
        usual: impl Into<UsualPlace<'p>>,
    ) -> Result<(String, String), Failure> {
        let usual = usual.into();
        let detours = if users.is_none() && self.upstream.is_none() { usual.detours } else { &[] };
        // With --upstream, the client is set up as the manual has it for `serve`.
        let url =
            users.filter(|_| self.upstream.is_none() || usual.url.is_empty()).unwrap_or_else(|| usual.url.to_owned());
        let parsed: Uri = url.trim().parse().unwrap_or_default();
        let Some((scheme, authority)) = parsed.scheme().zip(parsed.authority()) else {
            return Err(Failure::usage(format!("{name} must be an http or https URL")));
        };
        let (name, upstream) = match &self.upstream {
            Some(upstream) => ("--upstream", upstream.clone()),
            None => (name, format!("{scheme}://{authority}")),
        };
        // An upstream that is named with the client's own path gets that path once.
        let path = parsed.path_and_query().map_or("", |path| path.as_str().trim_end_matches('/'));
        let path = if self.upstream.is_some() && upstream.trim_end_matches('/').ends_with(path) { "" } else { path };

        let known =
            self.routes.iter().position(|route| route.upstream == upstream && route.detours.len() == detours.len());
        if known.is_none() {
            let listen = self.listen.take().unwrap_or_else(|| "127.0.0.1:0".to_owned());
            self.routes.push(Route::bind(name, &listen, upstream, detours)?);
        }
        let listener: &TcpListener = &self.routes[known.unwrap_or(self.routes.len() - 1)].listener;
        let mut address = listener.local_addr().map_err(|error| Failure::usage(format!("cannot listen: {error}")))?;
        if address.ip().is_unspecified() {
            address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
        }
        Ok((format!("http://{address}"), path.to_owned()))
    }

    /// For a conversation that will not come through the proxy. Going unpruned costs only money, but going past a guard is a leak.
    pub fn goes_past(&self, cause: &str, remedy: &str) -> Result<(), Failure> {
        if self.is_guarded {
            return Err(Failure::usage(format!(
                "{cause}, so the conversation would go past the proxy and the policy's guard; {remedy}"
            )));
        }
        output::note(&format!("{cause}, so the conversation goes past the proxy, unpruned; {remedy}"));
        Ok(())
    }

    pub fn has_upstream(&self) -> bool {
        self.upstream.is_some()
    }

    pub fn set(&mut self, name: &'static str, value: impl Into<String>) {
        self.variables.push((name, value.into()));
    }

    /// Points a variable at the proxy, and returns its new value.
    pub fn redirect<'p>(
        &mut self,
        name: &'static str,
        users: Option<String>,
        usual: impl Into<UsualPlace<'p>>,
    ) -> Result<String, Failure> {
        let url = self.route(name, users, usual)?;
        self.set(name, &url);
        Ok(url)
    }

    /// The arguments that can be options.
    fn words(&self) -> Vec<String> {
        self.arguments.iter().map(|word| word.to_string_lossy().into_owned()).take_while(|word| word != "--").collect()
    }

    /// The first of these options that is given, with a value or without.
    pub fn option<'n>(&self, names: &[&'n str]) -> Option<&'n str> {
        let words = self.words();
        names.iter().copied().find(|name| words.iter().any(|word| word.split('=').next() == Some(name)))
    }

    /// The first argument that is neither an option nor the value of one of these.
    pub fn first_operand(&self, options_with_values: &[&str]) -> Option<String> {
        let values = self.option_values(options_with_values);
        let is_operand =
            |place: usize, word: &str| !word.starts_with('-') && values.iter().all(|(taken, _)| *taken != place);
        self.words().into_iter().enumerate().find(|(place, word)| is_operand(*place, word)).map(|(_, word)| word)
    }

    /// The places of an option's values among the arguments, as `--name value`, `--name=value` or `-nvalue`, with each value.
    pub fn option_values(&self, names: &[&str]) -> Vec<(usize, String)> {
        let words = self.words();
        let value_at = |place: usize, name: &str| match words[place].strip_prefix(name)? {
            "" => Some((place + 1, words.get(place + 1)?.clone())),
            rest => Some((place, rest.strip_prefix('=').or((name.len() == 2).then_some(rest))?.to_owned())),
        };
        (0..words.len()).filter_map(|place| names.iter().find_map(|name| value_at(place, name))).collect()
    }

    /// The value that counts, of an option that may be repeated.
    pub fn option_value(&self, names: &[&str]) -> Option<String> {
        self.option_values(names).pop().map(|(_, value)| value)
    }

    /// Only its owner can read the file.
    pub fn scratch_file(&mut self, suffix: &str, contents: &str) -> Result<OsString, Failure> {
        let written =
            NamedTempFile::with_suffix(suffix).and_then(|file| std::fs::write(&file, contents).map(|()| file));
        let file = written.map_err(|error| Failure::usage(format!("cannot write a temporary file: {error}")))?;
        Ok(self.scratch.push_mut(file).path().into())
    }

    pub fn finish(self) -> (Vec<Route>, Command, Vec<NamedTempFile>) {
        let mut command = Command::new(self.program);
        command.args(self.arguments).envs(self.variables);
        if PROXY_VARIABLES.iter().any(|name| variable(name).is_some()) {
            let exempt = with_loopback(variable("no_proxy").or(variable("NO_PROXY")));
            command.env("NO_PROXY", &exempt).env("no_proxy", &exempt);
        }
        (self.routes, command, self.scratch)
    }
}
