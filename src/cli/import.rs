//! `secateur import`

use std::path::PathBuf;

use super::openclaw::{self, Config, Profile};
use super::output::{self, Failure, Status};
use crate::base::wording::printable;

/// Print the policy that an OpenClaw config amounts to
///
/// Reads agents.defaults.contextPruning and applies OpenClaw's defaults for Anthropic profiles.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  secateur import ~/.openclaw/openclaw.json > openclaw.prune")]
pub(super) struct Import {
    /// OpenClaw's JSON5 config
    #[arg(value_name = "OPENCLAW_CONFIG")]
    config: PathBuf,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

/// OpenClaw sends these to Anthropic's own address only, unless its config names them.
const BETAS: &str = "fine-grained-tool-streaming-2025-05-14,interleaved-thinking-2025-05-14";
const OAUTH_BETAS: &str = "claude-code-20250219,oauth-2025-04-20";

impl Import {
    pub fn run(self) -> Result<Status, Failure> {
        let config = openclaw::read(&self.config)?;
        let policy = policy(&config);
        if self.json {
            let (profile, heartbeat) = (config.profile.map(Profile::name), config.heartbeat);
            output::print_json(&serde_json::json!({ "policy": policy, "profile": profile, "heartbeat": heartbeat }))?;
        } else {
            output::print(&policy)?;
        }
        Ok(Status::Done)
    }
}

fn policy(config: &Config) -> String {
    let profile =
        config.profile.map_or("none, so OpenClaw sets no defaults".to_owned(), |profile| profile.name().to_owned());
    let heartbeat =
        config.heartbeat.as_deref().map_or("not set".to_owned(), |every| format!("every {}", printable(every)));
    let settings: String = config.settings.iter().map(|(name, value)| format!("set {name} = {value}\n")).collect();
    format!(
        "## Imported from OpenClaw's config.\n\n\
         # Anthropic profile: {profile}.\n\
         # OpenClaw's heartbeat: {heartbeat}. Each one is a request, and so restarts `idle`.\n\n\
         extends \"default\"\n{settings}\n{}",
        proxy_steps(config.profile)
    )
}

fn proxy_steps(profile: Option<Profile>) -> String {
    let betas = match profile {
        Some(Profile::OAuth) => format!("\"{OAUTH_BETAS},{BETAS}\"."),
        Some(Profile::ApiKey) => format!("\"{BETAS}\"."),
        None => format!("\"{BETAS}\".\n#      With OAuth or a setup token, put \"{OAUTH_BETAS},\" before that."),
    };
    format!(
        "\
# To have Secateur prune for OpenClaw:
#   1. Run: secateur serve --policy THIS_FILE --upstream https://api.anthropic.com
#   2. Set models.providers.anthropic.baseUrl to \"http://127.0.0.1:8484\".
#   3. Behind a base URL, OpenClaw leaves out a header. Set models.providers.anthropic.headers.anthropic-beta to
#      {betas}
#   4. Set agents.defaults.contextPruning.mode to \"off\", so that only one of the two prunes.
# A model that OpenClaw runs through `claude-cli` does not use that base URL, and goes past the proxy.
"
    )
}
