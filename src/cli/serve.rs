//! `secateur serve`

use std::path::PathBuf;

use super::arguments::{ModelArguments, PolicyArguments};
use super::output::{Failure, Status};
use crate::proxy::{self, AwsSettings, LogPlace, PolicySource, ProxySettings, Route, StartError};

/// Prune an agent's requests on their way to the provider
///
/// Give the agent this proxy's address as its base URL. It serves the APIs of Anthropic, OpenAI,
/// Gemini, Bedrock and Vertex AI, passes everything else through, and logs a line for each request
/// to standard error. To start an agent and its proxy together, use `secateur run`.
#[derive(clap::Args)]
#[command(after_help = "Example:
  secateur serve --upstream https://api.anthropic.com --policy thrifty
  ANTHROPIC_BASE_URL=http://127.0.0.1:8484 claude")]
pub(super) struct Serve {
    /// The provider's base URL, as in https://api.anthropic.com
    #[arg(long, value_name = "URL")]
    upstream: String,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8484")]
    listen: String,
    #[command(flatten)]
    proxy: ProxyArguments,
}

#[derive(clap::Args)]
pub(super) struct StoreArgument {
    /// Where edits and accounts are kept: a file, or a Redis server that replicas share [default: a file in your data folder]
    #[arg(long, value_name = "PATH|redis://…", env = "SECATEUR_STORE", hide_env_values = true)]
    pub store: Option<String>,
}

/// What `serve` and `run` both take.
#[derive(clap::Args)]
pub(super) struct ProxyArguments {
    #[command(flatten)]
    store: StoreArgument,
    /// Also write the requests here, unpruned, as logs for `test` and `simulate`
    #[arg(long, value_name = "FOLDER")]
    record: Option<PathBuf>,
    /// Keep what is pruned in files here, which a placeholder can name with `saved`
    #[arg(long, value_name = "FOLDER")]
    archive: Option<PathBuf>,
    /// Forward every request as it came, and only report what would be edited
    #[arg(long)]
    pub shadow: bool,
    /// Log as JSON lines
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    policy: PolicyArguments,
    #[command(flatten)]
    model: ModelArguments,
}

impl ProxyArguments {
    pub fn settings(self, log: LogPlace) -> Result<ProxySettings, Failure> {
        let Self { store: StoreArgument { store }, record, archive, shadow, json, policy: arguments, model } = self;
        let (policy, options) = (arguments.compile()?, model.options()?);
        let source = PolicySource {
            config: arguments.settings.config.clone(),
            compile: Box::new(move || arguments.compile().map_err(|failure| failure.to_string())),
        };
        let aws = AwsSettings::new(|name| std::env::var(name).ok());
        Ok(ProxySettings { store, record, archive, shadow, json, log, policy, source, options, aws })
    }
}

impl From<StartError> for Failure {
    fn from(error: StartError) -> Self {
        Self::usage(error.to_string())
    }
}

impl Serve {
    pub fn run(self) -> Result<Status, Failure> {
        let settings = self.proxy.settings(LogPlace::StandardError)?;
        proxy::serve(settings, Route::bind("--upstream", &self.listen, self.upstream, &[])?)?;
        Ok(Status::Done)
    }
}
