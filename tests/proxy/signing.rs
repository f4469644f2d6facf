//! Whom the proxy signs for, and as whom.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4;
use axum::http::Request;
use serde_json::{Value, json};

use crate::agent::{Agent, Scene};
use crate::harness::{Proxy, secateur, send};
use crate::running::{Client, command, write_in};

const PATH: &str = "/model/anthropic.claude-sonnet-4-5-v1%3A0/invoke";
const PROFILES: &str = "[default]\r\naws_access_key_id = HOME\r\naws_secret_access_key = home\r\n\r\n\
                        [work]\r\naws_access_key_id = WORK\r\naws_secret_access_key = work\r\n";

fn keys(id: &str, secret: &str, token: Option<&str>) -> Credentials {
    Credentials::new(id, secret, token.map(str::to_owned), None, "test")
}

fn signed(base: &str, keys: Credentials, time: SystemTime) -> Request<String> {
    let (url, body, identity) = (format!("{base}{PATH}"), Agent::new().body(), keys.into());
    let parameters = v4::SigningParams::builder().identity(&identity).region("eu-west-1").name("bedrock").time(time);
    let parameters = parameters.settings(SigningSettings::default()).build().unwrap().into();
    let signable = SignableRequest::new("POST", &url, std::iter::empty(), SignableBody::Bytes(body.as_bytes()));
    let (instructions, _) = sign(signable.unwrap(), &parameters).unwrap().into_parts();
    let mut request = Request::post(url).body(body).unwrap();
    instructions.apply_to_request_http1x(&mut request);
    request
}

/// The key that the provider sees, or `None` if the proxy refuses.
fn signer_of(scene: &Scene, request: Request<String>) -> Option<String> {
    let before = scene.provider.seen().len();
    if send(request.map(Into::into)).status() == 403 {
        assert_eq!(scene.provider.seen().len(), before);
        return None;
    }
    let seen = scene.provider.last();
    assert_eq!(seen.uri().path(), PATH);
    Some(seen.headers()["authorization"].to_str().unwrap().split(['=', '/']).nth(1).unwrap().to_owned())
}

fn signer(scene: &Scene, base: &str, keys: Credentials) -> Option<String> {
    signer_of(scene, signed(base, keys, SystemTime::now()))
}

/// Claude Code on Bedrock with these settings. Its line is its base URL.
fn claude(scene: &Scene, settings: Value) -> Client {
    write_in(scene, ".claude", "settings.json", &settings.to_string());
    let mut claude =
        command(scene, "claude", "$ANTHROPIC_BEDROCK_BASE_URL", &["--upstream", &scene.provider.url, "--log", "log"]);
    Client::start(claude.env("CLAUDE_CODE_USE_BEDROCK", "1"))
}

#[test]
fn the_proxy_signs_only_for_a_client_that_holds_its_credentials() {
    let scene = Scene::new();
    write_in(&scene, ".aws", "credentials", PROFILES);
    let proxy = Proxy::spawn(secateur(scene.home.path()).args(["serve", "--upstream", &scene.provider.url]));
    assert_eq!(signer(&scene, &proxy.url, keys("HOME", "home", None)).unwrap(), "HOME");
    assert_eq!(signer(&scene, &proxy.url, keys("WORK", "work", None)), None);
    assert_eq!(signer(&scene, &proxy.url, keys("HOME", "guessed", None)), None);
    let at = |time| signed(&proxy.url, keys("HOME", "home", None), time);
    assert_eq!(signer_of(&scene, at(SystemTime::now() - Duration::from_secs(3600))), None);
    assert_eq!(signer_of(&scene, at(SystemTime::now()).map(|body| body + " ")), None);

    scene.write(".aws/credentials", "[default]\naws_access_key_id = NEW\naws_secret_access_key = new");
    assert_eq!(signer(&scene, &proxy.url, keys("NEW", "new", None)).unwrap(), "NEW");
}

#[test]
fn claude_is_signed_for_with_the_credentials_of_its_own_settings() {
    let scene = Scene::new();
    write_in(&scene, ".aws", "credentials", PROFILES);
    scene.write("elsewhere", "[default]\naws_access_key_id = MOVED\naws_secret_access_key = secret");
    for (variables, id, secret) in [
        (json!({"AWS_PROFILE": "work"}), "WORK", "work"),
        (json!({"AWS_ACCESS_KEY_ID": "GIVEN", "AWS_SECRET_ACCESS_KEY": "secret"}), "GIVEN", "secret"),
        (json!({"AWS_SHARED_CREDENTIALS_FILE": "elsewhere"}), "MOVED", "secret"),
    ] {
        let client = claude(&scene, json!({ "env": variables }));
        assert_eq!(signer(&scene, &client.line, keys(id, secret, None)).unwrap(), id);
        assert_eq!(signer(&scene, &client.line, keys("OTHER", "other", None)), None);
        client.end("0");
    }
}

#[test]
fn keys_that_differ_each_time_serve_only_the_claude_that_run_started() {
    let scene = Scene::new();
    let minted = json!({"Version": 1, "AccessKeyId": "OURS", "SecretAccessKey": "a", "SessionToken": "b", "Expiration": "2999-01-01T00:00:00Z"});
    scene.write("minted", &minted.to_string());
    write_in(&scene, ".aws", "config", "[default]\ncredential_process = cat minted");
    let theirs = || keys("THEIRS", "c", Some("d"));

    let client = claude(&scene, json!({}));
    let (origin, pass) =
        client.line.rsplit_once('/').map(|(origin, pass)| (origin.to_owned(), pass.to_owned())).unwrap();
    assert_eq!(signer(&scene, &client.line, theirs()).unwrap(), "OURS");
    assert_eq!(signer(&scene, &origin, theirs()), None);
    assert_eq!(signer(&scene, &format!("{origin}/{}", "0".repeat(32)), theirs()), None);
    client.end("0");
    assert!(!std::fs::read_to_string(scene.home.path().join("log")).unwrap().contains(&pass));

    let client = claude(&scene, json!({"awsCredentialExport": "another-identity"}));
    assert_eq!(signer(&scene, &client.line, theirs()), None);
    client.end("0");
}

#[test]
fn a_profile_of_aws_login_is_signed_with() {
    let scene = Scene::new();
    write_in(&scene, ".aws", "config", "[default]\nlogin_session = mine\nregion = eu-west-1");
    let token = json!({"accessKeyId": "LOGIN", "secretAccessKey": "a", "sessionToken": "b", "accountId": "012345678901", "expiresAt": "2999-01-01T00:00:00Z"});
    let cached =
        json!({"accessToken": token, "tokenType": "aws_sigv4", "refreshToken": "c", "clientId": "d", "dpopKey": "e"});
    // The file is named by the SHA-256 of the session's name.
    write_in(
        &scene,
        ".aws/login/cache",
        "3fd30542fe3f61b14bd4a4b2dc0b6fb30fa6f63ebce52dd1778aaa8c4dc02cff.json",
        &cached.to_string(),
    );
    assert_eq!(signer(&scene, &scene.proxy(&[]).url, keys("LOGIN", "a", Some("b"))).unwrap(), "LOGIN");
}
