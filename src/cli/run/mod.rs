//! `secateur run`

mod child;
mod claude;
mod claude_settings;
mod codex;
mod environment;
mod gemini;
mod launch;
mod managed;
mod opencode;
mod pi;
mod sdks;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::output::{self, Failure};
use super::serve::ProxyArguments;
use super::stats::Savings;
use crate::base::wording::{counted, printable};
use crate::proxy::{LogPlace, RunningProxy, StopSummary};
use launch::Launch;

/// Run an agent behind a proxy of its own
///
/// It knows claude, codex, gemini, opencode and pi. Any other command gets the variables that the
/// providers' SDKs read. A base URL that you have set stays the upstream, and none of your files is
/// changed. When the command ends, one line says what was saved.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  secateur run -p thrifty -- claude\n  secateur run -p team.prune --record logs -- python agent.py"
)]
pub(super) struct RunClient {
    /// The command, with its arguments
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Send every request here [default: where the command would have sent it]
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// The address to listen on, for the command's first provider [default: a free port]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// Append the proxy's log to this file
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    #[command(flatten)]
    proxy: ProxyArguments,
}

impl RunClient {
    pub fn run(self) -> Result<u8, Failure> {
        let (shadow, json) = (self.proxy.shadow, self.proxy.json);
        let mut settings = self.proxy.settings(LogPlace::Aside(self.log))?;
        let program = Path::new(&self.command[0]);
        let is_guarded = !shadow && !settings.policy.program.guards.is_empty();
        let mut launch = Launch::new(&self.command, self.upstream, self.listen, is_guarded);
        match program.file_stem().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "claude" => claude::point(&mut launch, &mut settings.aws),
            "codex" => codex::point(&mut launch),
            "gemini" => gemini::point(&mut launch),
            "opencode" => opencode::point(&mut launch),
            "pi" => pi::point(&mut launch),
            _ => sdks::point(&mut launch),
        }?;
        let (routes, mut command, scratch) = launch.finish();
        let proxy = RunningProxy::start(settings, routes)?;
        let status = child::run(&mut command);
        let StopSummary { sums, unaccounted, warnings } = proxy.stop();
        drop(scratch);

        let status = match status {
            Ok(status) => status,
            Err(error) => {
                Failure::usage(format!("cannot run {}: {error}", program.display())).report();
                // As shells have it.
                return Ok(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 });
            }
        };
        warnings.iter().flat_map(|warning| warning.lines()).for_each(output::note);
        let fates = unaccounted.iter().map(|(fate, count)| format!("{} {fate}", counted(*count, "request")));
        output::tell(match (json, sums.requests) {
            (true, _) => serde_json::json!(Savings::of(sums)).to_string(),
            (false, 0) if unaccounted.is_empty() => "secateur: no conversation came through the proxy".to_owned(),
            (false, 0) => format!("secateur: nothing was pruned: {}", fates.collect::<Vec<_>>().join("; ")),
            (false, _) => format!("secateur: {}", printable(&Savings::of(sums).sentence(shadow))),
        });
        Ok(child::end_like(status))
    }
}
