//! Signing a request to Bedrock again. The client's signature covers the proxy's address and the
//! unedited body, so it is worth nothing upstream. It does show which credentials the client holds,
//! and the proxy signs with no others, so nobody gains an identity by going through it.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, SignableBody, SignableRequest, SigningInstructions, SigningSettings, sign,
};
use aws_sigv4::sign::v4;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, Request, Uri, header};
use axum::{Extension, Router};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use tokio::sync::Mutex;

use super::aws::AwsSettings;
use super::upstream::causes;

const CHECKSUM: &str = "x-amz-content-sha256";
const DATE: &str = "x-amz-date";
const TOKEN: &str = "x-amz-security-token";
/// The signer writes these anew.
const REPLACED: [&str; 4] = ["authorization", DATE, TOKEN, CHECKSUM];
/// Credentials that stand in for the client's are fetched again when they have no longer to live.
const MARGIN: Duration = Duration::from_secs(120);
/// AWS takes a signature for this long. An older one may have been overheard.
const LONGEST_SKEW: Duration = Duration::from_secs(15 * 60);
/// A client can go on with credentials that the proxy has since replaced.
const CREDENTIALS_KEPT: usize = 8;

/// Marks a request whose path began with the pass of [`AwsSettings`].
#[derive(Clone, Copy)]
struct HasPass;

/// A SigV4 signature, with the head that it was made for.
pub(super) struct ClientSignature {
    key_id: String,
    region: String,
    service: String,
    signed_headers: Vec<String>,
    digest: String,
    method: Method,
    url: Uri,
    headers: HeaderMap,
    has_pass: bool,
}

impl ClientSignature {
    /// `None` unless the request is signed with SigV4. The head must be as it came.
    pub fn of(head: &Parts) -> Option<Self> {
        let fields = head.headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("AWS4-HMAC-SHA256 ")?;
        let field = |name: &str| fields.split(',').find_map(|field| field.trim().strip_prefix(name));
        let [key_id, _, region, service, _] = field("Credential=")?.split('/').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            key_id: key_id.to_owned(),
            region: region.to_owned(),
            service: service.to_owned(),
            signed_headers: field("SignedHeaders=")?.split(';').map(str::to_owned).collect(),
            digest: field("Signature=")?.to_owned(),
            method: head.method.clone(),
            // The signer wants a whole URL, though it takes the host from the header.
            url: format!("http://proxy{}", head.uri.path_and_query()?).parse().ok()?,
            headers: head.headers.clone(),
            has_pass: head.extensions.get::<HasPass>().is_some(),
        })
    }

    /// Whether it is for Bedrock, or for Claude Platform on AWS.
    pub fn is_for_models(&self) -> bool {
        self.service.starts_with("bedrock") || self.service == "aws-external-anthropic"
    }

    /// Signs a request as the client would: in its scope, and over the headers that it chose.
    fn imitate(
        &self,
        (url, headers, body): (&Uri, &HeaderMap, &[u8]),
        credentials: &Credentials,
        time: SystemTime,
    ) -> Result<(SigningInstructions, String), String> {
        let (identity, mut settings) = (credentials.clone().into(), SigningSettings::default());
        settings.excluded_headers = None;
        if self.signed_headers.iter().any(|name| name == CHECKSUM) {
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        }
        let parameters = v4::SigningParams::builder().identity(&identity).region(&self.region).name(&self.service);
        let parameters = parameters.time(time).settings(settings).build().map_err(|error| causes(&error))?;
        let signed =
            headers.iter().filter(|(name, _)| self.signed_headers.iter().any(|signed| signed == name.as_str()));
        let signed = signed.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let signable = SignableRequest::new(self.method.as_str(), url.to_string(), signed, SignableBody::Bytes(body));
        let signature = signable.and_then(|signable| sign(signable, &parameters.into()));
        Ok(signature.map_err(|error| causes(&error))?.into_parts())
    }

    /// `None` unless it is about now.
    fn time(&self) -> Option<SystemTime> {
        let time = DateTime::strptime("%Y%m%dT%H%M%SZ", self.headers.get(DATE)?).ok()?;
        let time = SystemTime::try_from(TimeZone::UTC.to_timestamp(time).ok()?).ok()?;
        (time.elapsed().unwrap_or_else(|ahead| ahead.duration()) <= LONGEST_SKEW).then_some(time)
    }

    /// Whether the client has shown that it is who these credentials say.
    fn proves(&self, credentials: &Credentials, body: &[u8]) -> bool {
        let is_same_key = self.key_id == credentials.access_key_id();
        if self.has_pass {
            // SSO and roles give new keys to everyone who asks, so the same profile has different ones.
            let is_lasting = credentials.expiry().is_some_and(|end| SystemTime::now() + MARGIN < end);
            return is_same_key || (is_lasting && self.headers.contains_key(TOKEN));
        }
        let expected = |time| self.imitate((&self.url, &self.headers, body), credentials, time).ok();
        // BLAKE3's hashes are compared in constant time.
        let is_ours =
            |(_, digest): (_, String)| blake3::hash(digest.as_bytes()) == blake3::hash(self.digest.as_bytes());
        is_same_key && self.time().and_then(expected).is_some_and(is_ours)
    }
}

/// The right to sign one request.
pub(super) struct SigningPermit {
    signature: ClientSignature,
    credentials: Credentials,
}

impl SigningPermit {
    /// The request must have its final URL and headers.
    pub fn sign(&self, request: &mut Request<()>, body: &[u8]) -> Result<(), String> {
        REPLACED.into_iter().for_each(|name| drop(request.headers_mut().remove(name)));
        let (instructions, _) =
            self.signature.imitate((request.uri(), request.headers(), body), &self.credentials, SystemTime::now())?;
        instructions.apply_to_request_http1x(request);
        Ok(())
    }
}

/// Looks for credentials only once a signed request comes.
pub(super) struct Signer {
    settings: AwsSettings,
    /// Newest first.
    fetched: Mutex<Vec<Credentials>>,
}

impl Signer {
    pub fn new(settings: AwsSettings) -> Self {
        Self { settings, fetched: Mutex::default() }
    }

    /// Serves the same under the pass, if there is one. The pass is taken off the path, and so reaches no log.
    pub fn with_pass(&self, router: Router) -> Router {
        match &self.settings.pass {
            Some(pass) => {
                Router::new().nest_service(pass, router.clone().layer(Extension(HasPass))).fallback_service(router)
            }
            None => router,
        }
    }

    /// The body must be as it came.
    pub async fn admit(&self, signature: ClientSignature, body: &[u8]) -> Result<SigningPermit, String> {
        let known = self.fetched.lock().await.clone();
        if let Some(credentials) = self.settings.keys.iter().chain(&known).find(|it| signature.proves(it, body)) {
            return Ok(SigningPermit { credentials: credentials.clone(), signature });
        }
        let profile = &self.settings.profile;
        let credentials = self.fetch(&signature.region).await.map_err(|cause| {
            format!("the proxy needs AWS credentials of its own to sign again, and AWS_PROFILE `{profile}` gives none: {cause}")
        })?;
        if signature.proves(&credentials, body) {
            return Ok(SigningPermit { signature, credentials });
        }
        Err(format!(
            "the proxy signs only with the client's own credentials, and this request is not signed with those of \
             AWS_PROFILE `{profile}`; give both the same keys, as `aws configure export-credentials` does, or use a Bedrock API key"
        ))
    }

    async fn fetch(&self, region: &str) -> Result<Credentials, String> {
        let mut fetched = self.fetched.lock().await;
        let credentials = self.settings.fetch(region).await?;
        fetched.retain(|known| known.access_key_id() != credentials.access_key_id());
        fetched.insert(0, credentials.clone());
        fetched.truncate(CREDENTIALS_KEPT);
        Ok(credentials)
    }
}
