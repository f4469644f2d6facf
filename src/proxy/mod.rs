//! The reverse proxy behind `secateur serve` and `secateur run`.
//!
//! `server` routes a request, `body` reads it, `engine` prunes it with the records that
//! the `ledger` keeps in a `store`, `upstream` sends it on, and `reply` relays the answer and reports.

mod account;
mod aws;
mod body;
mod bookmarks;
mod caller;
mod connections;
mod engine;
mod files;
mod forecast;
mod ledger;
mod log;
mod mending;
mod metrics;
mod names;
mod outage;
mod refusals;
mod reload;
mod reply;
mod report;
mod sending;
mod server;
mod signing;
mod store;
mod upstream;
mod usage;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::watch;

pub(crate) use account::{AccountEntry, AccountSums};
pub(crate) use aws::AwsSettings;
pub(crate) use caller::Caller;
pub(crate) use log::LogPlace;
pub(crate) use reload::PolicySource;

use crate::base::time::{self, Milliseconds};
use crate::evaluate::Options;
use crate::prune::Policy;
use body::MemoryBudget;
use engine::Engine;
use files::ExpiringFolder;
use ledger::Ledger;
use metrics::Metrics;
use reload::LivePolicy;
use server::Listener;
use signing::Signer;
use upstream::Upstream;

/// How often the policy's files and the store are looked after.
const UPKEEP: Duration = Duration::from_millis(250);
/// Enough to keep the cores busy while others wait for the store. More would only take memory.
const PRUNING_AT_ONCE: usize = 64;
/// The official SDKs give up on a reply after this long.
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(600);
/// Once no reply is open: the time for its last bytes to leave, and for a request that is still arriving.
const LAST_CALL: Duration = Duration::from_secs(2);

pub(crate) struct ProxySettings {
    /// A file or a Redis URL. By default, a file in the user's data folder.
    pub store: Option<String>,
    pub record: Option<PathBuf>,
    pub archive: Option<PathBuf>,
    pub shadow: bool,
    pub json: bool,
    pub log: LogPlace,
    pub policy: Policy,
    pub source: PolicySource,
    pub options: Options,
    pub aws: AwsSettings,
}

/// A socket that listens, and where its requests go.
pub(crate) struct Route {
    /// What errors call the upstream.
    name: String,
    pub listener: std::net::TcpListener,
    pub upstream: String,
    pub detours: &'static [Detour],
}

impl Route {
    pub fn bind(name: &str, listen: &str, upstream: String, detours: &'static [Detour]) -> Result<Self, StartError> {
        let listener =
            std::net::TcpListener::bind(listen).and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
        Ok(Self {
            name: name.to_owned(),
            listener: listener.map_err(failed(format!("cannot listen on {listen}")))?,
            upstream,
            detours,
        })
    }
}

/// Requests that belong somewhere else than their route's upstream.
pub(crate) struct Detour {
    /// Only those that have this header.
    pub header: Option<&'static str>,
    /// How their path starts, and the URL that takes the place of that.
    pub from: &'static str,
    pub to: &'static str,
}

/// Why the proxy cannot serve.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct StartError(String);

/// What all requests share.
struct Proxy {
    engine: Engine,
    metrics: Metrics,
    signer: Signer,
    arriving: MemoryBudget,
    working: MemoryBudget,
    /// Each request that has been sent on holds a receiver, until it is written down.
    under_way: watch::Sender<()>,
    unaccounted: Mutex<BTreeMap<String, usize>>,
}

/// What a proxy has to say once it has stopped.
pub(crate) struct StopSummary {
    pub sums: AccountSums,
    /// How many other requests there were, by what became of them.
    pub unaccounted: BTreeMap<String, usize>,
    /// The warnings that no one has seen.
    pub warnings: Vec<String>,
}

/// A proxy that serves on threads of its own.
pub(crate) struct RunningProxy {
    runtime: Runtime,
    proxy: Arc<Proxy>,
    /// Each listener and each connection holds a receiver.
    stop: watch::Sender<()>,
    log: log::Log,
}

fn runtime() -> Result<Runtime, StartError> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.enable_all().max_blocking_threads(PRUNING_AT_ONCE).build().map_err(failed("cannot start"))
}

/// Serves until the process is told to stop, and then until the open replies have ended.
pub(crate) fn serve(settings: ProxySettings, route: Route) -> Result<(), StartError> {
    // Huge pages speed up a single command, but with a heap for each thread they double a busy server's memory.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    let runtime = runtime()?;
    let mut signals = runtime.block_on(async { Signals::new() }).map_err(failed("cannot watch for signals"))?;
    let running = RunningProxy::on(runtime, settings, vec![route])?;
    running.runtime.block_on(signals.next());
    tracing::info!("stopping once the open replies have ended; a second signal stops at once");
    running.stop_within(LONGEST_SHUTDOWN, signals.next());
    Ok(())
}

/// Visits the accounts of the requests from some moment on, and returns how many cannot be read.
pub(crate) fn read_accounts(
    place: Option<&str>,
    since: Milliseconds,
    mut visit: impl FnMut(AccountEntry),
) -> Result<usize, StartError> {
    let (runtime, mut unreadable) = (runtime()?, 0);
    let store = store::open_existing(place, runtime.handle())?;
    let mut read = |entry: &[u8]| match serde_json::from_slice::<AccountEntry>(entry) {
        Ok(entry) if entry.time < since => {}
        Ok(entry) if entry.version == account::VERSION => visit(entry),
        _ => unreadable += 1,
    };
    store.accounts(since, &mut read).map_err(failed(format!("cannot read {store}")))?;
    Ok(unreadable)
}

impl RunningProxy {
    pub fn start(settings: ProxySettings, routes: Vec<Route>) -> Result<Self, StartError> {
        Self::on(runtime()?, settings, routes)
    }

    fn on(runtime: Runtime, settings: ProxySettings, routes: Vec<Route>) -> Result<Self, StartError> {
        let (mut listeners, mut addresses) = (Vec::new(), Vec::new());
        for Route { name, listener, upstream, detours } in routes {
            let upstream = Upstream::new(&name, &upstream)?;
            let detours = detours.iter().map(|detour| Ok((detour, Upstream::new(&name, detour.to)?)));
            let listener =
                runtime.block_on(async { TcpListener::from_std(listener) }).map_err(failed("cannot listen"))?;
            let address = listener.local_addr().map_err(failed("cannot listen"))?;
            if upstream.is_at(address) {
                return Err(StartError(format!("{name} is the proxy's own address; give the provider's")));
            }
            addresses.push(address);
            listeners.push((listener, upstream, detours.collect::<Result<Vec<_>, _>>()?));
        }
        let folder = |path: Option<PathBuf>| {
            let open = |path: PathBuf| {
                ExpiringFolder::open(&path).map_err(failed(format!("cannot use the folder {}", path.display())))
            };
            path.map(open).transpose()
        };
        let (record, archive) = (folder(settings.record)?, folder(settings.archive)?);
        let store = store::open(settings.store.as_deref(), settings.shadow, runtime.handle())?;

        let log = log::start(&settings.log, settings.json).map_err(failed("cannot open the log"))?;
        let (mode, name) = (if settings.shadow { " in shadow mode" } else { "" }, &settings.policy.name);
        for ((_, upstream, _), address) in listeners.iter().zip(&addresses) {
            tracing::info!("listening on http://{address}{mode}; upstream {upstream}; policy {name}; store {store}");
        }
        if settings.shadow && !settings.policy.program.guards.is_empty() {
            tracing::warn!(
                "in shadow mode each request goes on as it came, with whatever the policy's guards would take out"
            );
        }
        let engine = Engine {
            policy: LivePolicy::new(settings.policy, settings.source),
            ledger: Ledger::new(store),
            names: names::Names::new(),
            shadow: settings.shadow,
            options: settings.options,
            record,
            archive,
            usage: usage::UsageMemory::new(),
            refused_kinds: refusals::RefusedKinds::new(),
            bookmarks: bookmarks::Bookmarks::default(),
            sums: Mutex::default(),
        };
        let (arriving, working, under_way) = (MemoryBudget::new(), MemoryBudget::new(), watch::Sender::new(()));
        let proxy = Arc::new(Proxy {
            engine,
            metrics: Metrics::new(),
            signer: Signer::new(settings.aws),
            arriving,
            working,
            under_way,
            unaccounted: Mutex::default(),
        });

        // The first request already needs to know whether the clock is believed.
        sweep_folders(&proxy);

        let stop = watch::Sender::new(());
        for (listener, upstream, detours) in listeners {
            let router = server::router(Listener { proxy: Arc::clone(&proxy), upstream, detours });
            runtime.spawn(connections::accept(listener, proxy.signer.with_pass(router), stop.subscribe()));
        }
        runtime.spawn(keep_up(Arc::clone(&proxy), |proxy| proxy.engine.policy.refresh()));
        runtime.spawn(keep_up(Arc::clone(&proxy), |proxy| proxy.engine.ledger.keep_up()));
        runtime.spawn(keep_up(Arc::clone(&proxy), |proxy| proxy.engine.names.keep_up(&proxy.engine.ledger)));
        runtime.spawn(keep_up(Arc::clone(&proxy), sweep_folders));
        Ok(Self { runtime, proxy, stop, log })
    }

    /// For when the clients have gone.
    pub fn stop(self) -> StopSummary {
        self.stop_within(LAST_CALL, std::future::pending())
    }

    fn stop_within(self, patience: Duration, hurry: impl Future<Output = ()>) -> StopSummary {
        let Self { runtime, proxy, stop, log } = self;
        stop.send_replace(());
        let replies_ended = async {
            // A client that only stalls holds up nothing. One that gets its request through in time is served.
            while tokio::time::timeout(LAST_CALL, stop.closed()).await.is_err() && !proxy.under_way.is_closed() {
                proxy.under_way.closed().await;
            }
            proxy.under_way.closed().await;
        };
        runtime.block_on(async {
            tokio::select! { _ = tokio::time::timeout(patience, replies_ended) => {}, () = hurry => {} }
        });
        proxy.engine.names.keep_up(&proxy.engine.ledger);
        proxy.engine.ledger.close();
        runtime.shutdown_timeout(Duration::from_secs(5));
        let (sums, unaccounted) = (*locked(&proxy.engine.sums), locked(&proxy.unaccounted).clone());
        StopSummary { sums, unaccounted, warnings: log.finish() }
    }
}

async fn keep_up(proxy: Arc<Proxy>, chore: fn(&Proxy)) {
    loop {
        let proxy = Arc::clone(&proxy);
        if tokio::task::spawn_blocking(move || chore(&proxy)).await.is_err_and(|error| error.is_panic()) {
            tracing::warn!("a fault in Secateur stopped its upkeep; it will try again");
        }
        tokio::time::sleep(UPKEEP).await;
    }
}

fn sweep_folders(proxy: &Proxy) {
    for folder in proxy.engine.record.iter().chain(&proxy.engine.archive) {
        if let Err(error) = folder.sweep(&proxy.engine.ledger, time::since_epoch(SystemTime::now())) {
            tracing::warn!("what has expired in {} cannot be deleted: {error}", folder.path.display());
        }
    }
}

fn failed<E: std::fmt::Display>(what: impl std::fmt::Display) -> impl Fn(E) -> StartError {
    move |error| StartError(format!("{what}: {error}"))
}

/// The requests to stop. They are caught from the moment that this is made.
struct Signals {
    #[cfg(unix)]
    kinds: (tokio::signal::unix::Signal, tokio::signal::unix::Signal),
    #[cfg(windows)]
    kinds: (tokio::signal::windows::CtrlC, tokio::signal::windows::CtrlBreak),
}

impl Signals {
    fn new() -> std::io::Result<Self> {
        #[cfg(unix)]
        let kinds = {
            use tokio::signal::unix::{SignalKind, signal};
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
        };
        #[cfg(windows)]
        let kinds = (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_break()?);
        Ok(Self { kinds })
    }

    async fn next(&mut self) {
        let (first, second) = &mut self.kinds;
        tokio::select! { _ = first.recv() => {}, _ = second.recv() => {} }
    }
}

fn random() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

/// No lock here guards anything that a panic could leave half changed.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
