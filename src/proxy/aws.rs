//! Finding AWS's credentials and region as a client does, whose variables may not be the proxy's own.

use aws_config::Region;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::meta::region::{ProvideRegion, RegionProviderChain};
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Builder, Connector};

use super::upstream::causes;
use super::{StartError, failed};

pub(crate) struct AwsSettings {
    /// Those that variables spell out.
    pub(super) keys: Option<Credentials>,
    pub(super) profile: String,
    files: EnvConfigFiles,
    region: Option<Region>,
    /// A secret start of a path. Only a client that is known to have these very settings is told it.
    pub(super) pass: Option<String>,
}

impl AwsSettings {
    pub fn new(variable: impl Fn(&str) -> Option<String>) -> Self {
        let get = |name: &str| variable(name).filter(|value| !value.trim().is_empty());
        let keys = get("AWS_ACCESS_KEY_ID").zip(get("AWS_SECRET_ACCESS_KEY"));
        let mut files = EnvConfigFiles::builder();
        for (kind, name) in [
            (EnvConfigFileKind::Config, "AWS_CONFIG_FILE"),
            (EnvConfigFileKind::Credentials, "AWS_SHARED_CREDENTIALS_FILE"),
        ] {
            files = match (get(name).filter(|path| std::env::var(name).as_ref() != Ok(path)), kind) {
                (Some(path), _) if std::path::Path::new(&path).exists() => files.with_file(kind, path),
                (Some(_), _) => files.with_contents(kind, ""),
                (None, EnvConfigFileKind::Config) => files.include_default_config_file(true),
                (None, EnvConfigFileKind::Credentials) => files.include_default_credentials_file(true),
            };
        }
        Self {
            keys: keys.map(|(id, secret)| Credentials::new(id, secret, get("AWS_SESSION_TOKEN"), None, "variables")),
            profile: get("AWS_PROFILE").unwrap_or_else(|| "default".to_owned()),
            files: files.build(),
            region: get("AWS_REGION").or_else(|| get("AWS_DEFAULT_REGION")).map(Region::new),
            pass: None,
        }
    }

    /// Returns what to put before the path of the client's base URL.
    pub fn issue_pass(&mut self) -> Result<&str, StartError> {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(failed("cannot draw a random number"))?;
        Ok(self.pass.insert(format!("/{:032x}", u128::from_le_bytes(secret))))
    }

    /// The variables' region, or else the profile's.
    fn regions(&self) -> RegionProviderChain {
        let profiles =
            ProfileFileRegionProvider::builder().profile_name(&self.profile).profile_files(self.files.clone());
        RegionProviderChain::first_try(self.region.clone()).or_else(profiles.build())
    }

    pub fn region(&self) -> Result<Option<String>, StartError> {
        let runtime = tokio::runtime::Builder::new_current_thread().build().map_err(failed("cannot start"))?;
        Ok(runtime.block_on(ProvideRegion::region(&self.regions())).map(|region| region.to_string()))
    }

    /// The profile's credentials, or else the machine's. Its files are read anew, since a sign-in can replace them.
    pub(super) async fn fetch(&self, requests_region: &str) -> Result<Credentials, String> {
        let client = Builder::new().build_with_connector_fn(|settings, components| {
            let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
            connector
                .set_connector_settings(settings.cloned())
                .set_sleep_impl(components.and_then(|parts| parts.sleep_impl()));
            connector.tls_provider(Provider::Rustls(CryptoMode::Ring)).build()
        });
        let region = self.regions().or_else(Region::new(requests_region.to_owned())).region().await;
        let network = ProviderConfig::without_region().with_region(region.clone()).with_http_client(client.clone());
        let profile = ProfileFileCredentialsProvider::builder().configure(&network);
        let profile = profile.profile_name(&self.profile).profile_files(self.files.clone()).build();
        let usual = aws_config::from_env().http_client(client).region(region);
        let usual = usual.profile_name(&self.profile).profile_files(self.files.clone()).load().await;
        let usual = usual.credentials_provider().ok_or("there is no provider of them")?;
        let chain = CredentialsProviderChain::first_try("profile", profile).or_else("machine", usual);
        chain.provide_credentials().await.map_err(|error| causes(&error))
    }
}
