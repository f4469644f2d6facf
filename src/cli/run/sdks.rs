//! Pointing the providers' SDKs at the proxy, by the variables that they read.

use super::environment::Environment;
use super::launch::{self, Launch, UsualPlace};
use crate::cli::output::Failure;
use crate::proxy::Detour;

/// Anthropic's SDKs add `/v1` to a base URL, and the AI SDK expects it there.
pub(super) const ANTHROPIC: UsualPlace<'static> = UsualPlace {
    url: "https://api.anthropic.com",
    detours: &[Detour { header: None, from: "/messages", to: "https://api.anthropic.com/v1/messages" }],
};
/// With a ChatGPT login, Codex names its account, and its requests belong to another service.
pub(super) const OPENAI: UsualPlace<'static> = UsualPlace {
    url: "https://api.openai.com/v1",
    detours: &[Detour { header: Some("chatgpt-account-id"), from: "/v1", to: "https://chatgpt.com/backend-api/codex" }],
};
pub(super) const GEMINI: &str = "https://generativelanguage.googleapis.com";

pub(super) fn vertex(location: &str) -> String {
    match location {
        "global" => "https://aiplatform.googleapis.com".to_owned(),
        "us" | "eu" => format!("https://aiplatform.{location}.rep.googleapis.com"),
        region => format!("https://{region}-aiplatform.googleapis.com"),
    }
}

pub(super) fn point(launch: &mut Launch) -> Result<(), Failure> {
    let environment = Environment::with(launch::folders_upwards().into_iter().map(|folder| folder.join(".env")))?;
    // A program whose only key is in the file must be one that loads it.
    let base_url = |launch: &Launch, name: &str| {
        environment.base_url(name, launch.has_upstream() || environment.has_the_only_key(name))
    };
    let redirect_those_set = |launch: &mut Launch, names: &[&'static str]| {
        for name in names {
            if let Some(url) = base_url(launch, name)? {
                launch.redirect(name, Some(url), "")?;
            }
        }
        Ok::<_, Failure>(())
    };
    // LangChain and LiteLLM have names of their own, which win over the SDK's.
    let providers: [(&[&'static str], UsualPlace<'_>); 3] = [
        (&["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"], ANTHROPIC),
        (&["OPENAI_BASE_URL", "OPENAI_API_BASE"], OPENAI),
        (&["GOOGLE_GEMINI_BASE_URL"], GEMINI.into()),
    ];
    for (names, usual) in providers {
        let users = names.iter().find_map(|name| base_url(launch, name).transpose()).transpose()?;
        // What is no URL reaches no provider, and must not come to reach the usual one.
        if users.is_some() || names.iter().all(|name| environment.get(name).is_none()) {
            launch.redirect(names[0], users, usual)?;
        }
        redirect_those_set(launch, &names[1..])?;
    }
    // The usual address of these depends on a region that only the program knows.
    let regional = [
        "ANTHROPIC_AWS_BASE_URL",
        "ANTHROPIC_BEDROCK_BASE_URL",
        "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
        "ANTHROPIC_FOUNDRY_BASE_URL",
        "ANTHROPIC_VERTEX_BASE_URL",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        "AZURE_OPENAI_ENDPOINT",
        "GOOGLE_VERTEX_BASE_URL",
    ];
    redirect_those_set(launch, &regional)
}
