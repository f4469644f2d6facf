//! Claude Code. The `env` of its settings wins over the environment, `--settings` over the files,
//! and managed settings over all.

use std::path::Path;

use serde_json::{Map, json};

use super::claude_settings::{ClaudeSettings, first_variable, moves_requests};
use super::launch::{self, Launch, PROXY_VARIABLES, variable};
use super::{managed, sdks};
use crate::cli::output::Failure;
use crate::proxy::AwsSettings;

/// A service that Claude Code can use.
struct ClaudeService {
    /// The variable for its base URL.
    name: &'static str,
    /// `None` where only Claude Code knows it.
    usual: Option<String>,
    is_aws: bool,
}

/// Those that are switched on. Claude Code can use several at once.
fn services(settings: &ClaudeSettings, aws: &AwsSettings) -> Result<Vec<ClaudeService>, Failure> {
    let region = aws.region()?.unwrap_or_else(|| "us-east-1".to_owned());
    let on_aws = |name, url| ClaudeService { name, usual: Some(url), is_aws: true };
    let elsewhere = |name, usual| ClaudeService { name, usual, is_aws: false };
    let vertex = sdks::vertex(&settings.variable("CLOUD_ML_REGION").unwrap_or_else(|| "us-east5".to_owned())) + "/v1";
    let foundry = settings
        .variable("ANTHROPIC_FOUNDRY_RESOURCE")
        .map(|name| format!("https://{name}.services.ai.azure.com/anthropic"));
    let clouds = [
        ("BEDROCK", on_aws("ANTHROPIC_BEDROCK_BASE_URL", format!("https://bedrock-runtime.{region}.amazonaws.com"))),
        (
            "MANTLE",
            on_aws("ANTHROPIC_BEDROCK_MANTLE_BASE_URL", format!("https://bedrock-mantle.{region}.api.aws/anthropic")),
        ),
        ("ANTHROPIC_AWS", on_aws("ANTHROPIC_AWS_BASE_URL", format!("https://aws-external-anthropic.{region}.api.aws"))),
        ("VERTEX", elsewhere("ANTHROPIC_VERTEX_BASE_URL", Some(vertex))),
        ("FOUNDRY", elsewhere("ANTHROPIC_FOUNDRY_BASE_URL", foundry)),
        ("ANTHROPIC_GOOGLE_CLOUD", elsewhere("ANTHROPIC_GOOGLE_CLOUD_BASE_URL", None)),
    ];
    let used = clouds.into_iter().filter(|(cloud, _)| settings.is_on(&format!("CLAUDE_CODE_USE_{cloud}")));
    let used: Vec<_> = used.map(|(_, service)| service).collect();
    Ok(if used.is_empty() { vec![elsewhere("ANTHROPIC_BASE_URL", Some(sdks::ANTHROPIC.url.to_owned()))] } else { used })
}

/// Why no base URL of ours would be heeded, and the remedy.
fn obstacle(launch: &Launch, settings: &ClaudeSettings) -> Result<Option<(String, &'static str)>, Failure> {
    let subcommand = ["agents", "attach", "respawn", "ultrareview"]
        .into_iter()
        .find(|name| launch.arguments.first().is_some_and(|first| first == name));
    if let Some(word) = subcommand.or(launch.option(&["--cloud", "--remote", "--environment", "--desktop"])) {
        return Ok(Some((format!("`claude {word}` works in a session that runs elsewhere"), "start the session here")));
    }
    if settings.variable("ANTHROPIC_UNIX_SOCKET").is_some() {
        return Ok(Some(("ANTHROPIC_UNIX_SOCKET is set".to_owned(), "unset it")));
    }
    if let Some(layer) = settings.managed.iter().find(|layer| !layer.values["forceLoginGatewayUrl"].is_null()) {
        return Ok(Some((format!("{} sets forceLoginGatewayUrl", layer.source), managed::REMEDY)));
    }
    // Behind a base URL, Claude Code drops the server's settings, and would take their key to another place.
    if variable("ANTHROPIC_BASE_URL").is_none() {
        let remote = ClaudeSettings::remote()?;
        if let Some(name) = first_variable(&remote, moves_requests) {
            return Ok(Some((format!("your organization sets {name}, as {} shows", remote.source), managed::REMEDY)));
        }
    }
    Ok(None)
}

/// Whether Claude Code gets its AWS credentials just as the proxy does.
fn shares_aws_settings(settings: &ClaudeSettings) -> bool {
    let is_unfollowed =
        |name: &str| ["AWS_ROLE_", "AWS_WEB_IDENTITY_", "AWS_CONTAINER_"].iter().any(|start| name.starts_with(start));
    settings
        .layers()
        .all(|layer| layer.values["awsCredentialExport"].is_null() && first_variable(layer, is_unfollowed).is_none())
}

pub(super) fn point(launch: &mut Launch, aws: &mut AwsSettings) -> Result<(), Failure> {
    if let Some(option) = launch.option(&["--bg", "--background", "--tmux"]) {
        return Err(Failure::usage(format!(
            "`claude {option}` leaves a session in the background, which would outlive the proxy; leave the option out, or use `secateur serve`"
        )));
    }
    point_under(managed::root(), launch, aws)
}

fn point_under(root: &Path, launch: &mut Launch, aws: &mut AwsSettings) -> Result<(), Failure> {
    let settings = ClaudeSettings::read(launch, root)?;
    if let Some((cause, remedy)) = obstacle(launch, &settings)? {
        return launch.goes_past(&cause, remedy);
    }
    if let Some(layer) = settings.managed.iter().find(|layer| !layer.values["policyHelper"].is_null()) {
        let cause = format!("the policyHelper of {} may set a base URL", layer.source);
        return launch.goes_past(&cause, "use `secateur serve`, and have the helper name it");
    }
    if PROXY_VARIABLES.iter().any(|name| settings.variable(name).is_some()) {
        launch::require_company_proxy("Claude Code's settings")?;
    }
    *aws = AwsSettings::new(|name| settings.variable(name));
    let services = services(&settings, aws)?;
    let has_pass = services.iter().any(|service| service.is_aws) && shares_aws_settings(&settings);
    let pass = if has_pass { aws.issue_pass()? } else { "" };

    // `/background` would leave a session behind, as `--bg` does.
    let mut variables = vec![("CLAUDE_CODE_DISABLE_AGENT_VIEW", "1".to_owned())];
    for ClaudeService { name, usual, is_aws } in services {
        let users = settings.variable(name);
        if let Some(layer) = settings.managed.iter().find(|layer| !layer.values["env"][name].is_null()) {
            let cause = format!("{} sets {name}, and managed settings cannot be overridden", layer.source);
            launch.goes_past(&cause, managed::REMEDY)?;
            continue;
        }
        if users.is_none() && usual.is_none() {
            launch.goes_past(&format!("{name} is not set"), "set it to the service's address")?;
            continue;
        }
        if name == "ANTHROPIC_BASE_URL"
            && users.as_ref().is_none_or(|url| url.trim_end_matches('/') == sdks::ANTHROPIC.url)
        {
            // Behind any other address it would send all its tools with every request.
            launch.set(
                "ENABLE_TOOL_SEARCH",
                settings.variable("ENABLE_TOOL_SEARCH").unwrap_or_else(|| "true".to_owned()),
            );
        }
        if name == "ANTHROPIC_FOUNDRY_BASE_URL" {
            // It refuses a resource beside a URL.
            variables.push(("ANTHROPIC_FOUNDRY_RESOURCE", String::new()));
        }
        let (origin, path) = launch.route_in_parts(name, users, usual.unwrap_or_default().as_str())?;
        variables.push((name, format!("{origin}{}{path}", if is_aws { pass } else { "" })));
    }
    for name in ["NO_PROXY", "no_proxy"].into_iter().filter(|name| settings.value(name).is_some()) {
        variables.push((name, launch::with_loopback(settings.variable(name))));
    }
    set_over_settings(launch, settings, variables)
}

/// Sets variables, also where the settings have values of their own.
fn set_over_settings(
    launch: &mut Launch,
    settings: ClaudeSettings,
    variables: Vec<(&'static str, String)>,
) -> Result<(), Failure> {
    let mut overrides = Map::new();
    for (name, value) in variables {
        if settings.value(name).is_some() {
            overrides.insert(name.to_owned(), value.as_str().into());
        }
        launch.set(name, value);
    }
    if !overrides.is_empty() {
        let mut own = settings.given.values;
        launch::merge(&mut own, json!({ "env": overrides }));
        // The user's own settings can hold a key, which has no place on a command line.
        let file = launch.scratch_file(".json", &own.to_string())?;
        let place = launch.option_values(&["--settings"]).pop().map_or(0, |(place, _)| place + 1);
        launch.arguments.splice(place..place, ["--settings".into(), file]);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::run::claude_settings::managed_folder;

    /// Where the requests would go, under these managed files.
    fn upstreams(files: &[(&str, &str)], is_guarded: bool) -> Result<Vec<String>, String> {
        let files: Vec<_> =
            files.iter().map(|(name, text)| (managed_folder(Path::new("")).join(name), *text)).collect();
        let command = ["claude", "--setting-sources", "", "--settings", r#"{"env": {"AWS_REGION": "eu-west-1"}}"#];
        let mut launch = Launch::new(&command.map(Into::into), None, None, is_guarded);
        point_under(managed::root_with(&files).path(), &mut launch, &mut AwsSettings::new(|_| None))
            .map_err(|it| it.to_string())?;
        Ok(launch.finish().0.into_iter().map(|route| route.upstream).collect())
    }

    #[test]
    #[cfg(unix)]
    fn managed_settings_choose_the_service_and_their_base_url_stops_a_guarded_start() {
        let mantle = (
            "managed-settings.json",
            "\u{feff}{\"env\":\r\n{\"CLAUDE_CODE_USE_MANTLE\": 1, \"AWS_REGION\": \"us-west-1\"}}\r\n",
        );
        let region = ("managed-settings.d/10-region.json", r#"{"env": {"AWS_REGION": "us-west-2"}}"#);
        assert_eq!(upstreams(&[mantle, region], true).unwrap(), ["https://bedrock-mantle.us-west-2.api.aws"]);

        let fixed = (
            "managed-settings.d/20-url.json",
            r#"{"env": {"ANTHROPIC_BEDROCK_MANTLE_BASE_URL": "https://gateway.example"}}"#,
        );
        assert!(
            upstreams(&[mantle, fixed], true)
                .unwrap_err()
                .contains("20-url.json sets ANTHROPIC_BEDROCK_MANTLE_BASE_URL")
        );
        assert!(upstreams(&[mantle, fixed], false).unwrap().is_empty());
        for key in ["policyHelper", "forceLoginGatewayUrl"] {
            assert!(
                upstreams(&[("managed-settings.json", &json!({ key: "a" }).to_string())], true)
                    .unwrap_err()
                    .contains(key)
            );
        }
    }
}
