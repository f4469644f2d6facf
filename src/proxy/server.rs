//! A request's way through the proxy.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Extension, Router};
use tower_http::timeout::TimeoutBody;

use super::body::BodyError;
use super::connections::{self, Peer};
use super::engine::RequestContext;
use super::reply::Relay;
use super::report::{Finding, Handling};
use super::sending::{self, Answer, Sending};
use super::signing::ClientSignature;
use super::upstream::{self, Upstream};
use super::{Detour, Proxy, metrics};
use crate::base::limits::PROXY_BODY_BYTES;
use crate::read::api::{self, Endpoint};

/// With the value `none`, a request keeps its earlier edits and gets no new one but a redaction.
const NEW_EDITS_HEADER: &str = "secateur-new-edits";

/// What one listener serves.
pub(super) struct Listener {
    pub proxy: Arc<Proxy>,
    pub upstream: Upstream,
    pub detours: Vec<(&'static Detour, Upstream)>,
}

/// An answer of the proxy's own.
pub(super) struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn forbidden(cause: String) -> Self {
        Self(StatusCode::FORBIDDEN, cause)
    }
}

pub(super) fn router(listener: Listener) -> Router {
    Router::new()
        .route("/_secateur/healthz", get(health))
        .route("/_secateur/metrics", get(measure))
        .route("/_secateur/{*other}", any(StatusCode::NOT_FOUND))
        .fallback(relay)
        .with_state(Arc::new(listener))
}

/// A proxy without its store is still healthy: a restart would lose the edits that it replays from memory.
async fn health(State(listener): State<Arc<Listener>>) -> String {
    listener.proxy.engine.ledger.trouble().map_or("ok\n".to_owned(), |trouble| format!("degraded: {trouble}\n"))
}

async fn measure(State(listener): State<Arc<Listener>>) -> impl IntoResponse {
    let proxy = &listener.proxy;
    ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], proxy.metrics.to_text(proxy.engine.ledger.trouble().is_none()))
}

async fn relay(State(listener): State<Arc<Listener>>, Extension(peer): Extension<Peer>, request: Request) -> Response {
    let mut relay = Relay::begin(Arc::clone(&listener.proxy), &request);
    let refusal = match forward(&listener, peer, request, &mut relay).await {
        Ok((response, follow_up)) => return relay.pass_on(response, follow_up),
        Err(refusal) => refusal,
    };
    if relay.report.error.is_none() {
        relay.report.finding = Finding::new(Handling::Refused, &refusal.1);
    }
    relay.report.status = Some(refusal.0.as_u16());
    refusal.into_response()
}

impl Listener {
    /// Gives the request its upstream's URL. Whatever host it names, only its path and query count.
    fn direct(&self, head: &mut Parts) -> Option<&Upstream> {
        let target = head.uri.path_and_query().map(|target| target.as_str());
        let target = target.filter(|target| target.starts_with('/') && head.method != Method::CONNECT)?;
        let mut detours =
            self.detours.iter().filter(|(detour, _)| detour.header.is_none_or(|name| head.headers.contains_key(name)));
        let detour = detours.find_map(|(detour, upstream)| Some((upstream, target.strip_prefix(detour.from)?)));
        let (upstream, target) = detour.unwrap_or((&self.upstream, target));
        head.uri = upstream.locate(target)?;
        Some(upstream)
    }
}

async fn forward(
    listener: &Listener,
    Peer(peer): Peer,
    request: Request,
    relay: &mut Relay,
) -> Result<Answer, Refusal> {
    let ((mut head, body), proxy) = (request.into_parts(), &listener.proxy);
    let signature = ClientSignature::of(&head);
    let upstream = listener.direct(&mut head);
    let upstream =
        upstream.ok_or_else(|| Refusal(StatusCode::BAD_REQUEST, "use the proxy as a base URL".to_owned()))?;
    let endpoint = Endpoint::of_request(head.uri.path(), |name| head.headers.contains_key(name));
    if upstream::is_websocket(&head.headers) && endpoint.is_some() {
        // This is the status on which Codex falls back to HTTP.
        return Err(Refusal(StatusCode::UPGRADE_REQUIRED, "a WebSocket cannot be pruned; use HTTP".to_owned()));
    } else if upstream::is_websocket(&head.headers) && proxy.engine.guards_secrets() {
        let cause = "the policy redacts secrets, and a WebSocket cannot be redacted; use HTTP";
        return Err(Refusal(StatusCode::UPGRADE_REQUIRED, cause.to_owned()));
    }
    if signature.as_ref().is_some_and(|it| !peer.ip().to_canonical().is_loopback() || !it.is_for_models()) {
        let cause =
            "the proxy signs only for Bedrock, and only for clients on its own machine; others need a Bedrock API key";
        return Err(Refusal(StatusCode::FORBIDDEN, cause.to_owned()));
    }
    let wants_new_edits = match head.headers.remove(NEW_EDITS_HEADER) {
        Some(value) if value.as_bytes().eq_ignore_ascii_case(b"none") => false,
        Some(_) => {
            return Err(Refusal(StatusCode::BAD_REQUEST, format!("the header {NEW_EDITS_HEADER} can only be `none`")));
        }
        None => true,
    };
    upstream::for_next_hop(&mut head.headers);
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let body = if body.is_end_stream() { body } else { Body::new(TimeoutBody::new(connections::SILENCE, body)) };
    let endpoint = endpoint.filter(|_| head.method == Method::POST);
    let is_read = endpoint.is_some() || (proxy.engine.guards_secrets() && !body.is_end_stream());
    if !is_read && signature.is_none() {
        return Ok((sending::send(upstream, Request::from_parts(head, body), relay).await?, None));
    }

    // This stands if the client leaves before there is more to say.
    let passed = std::mem::replace(
        &mut relay.report.finding,
        Finding::new(Handling::Refused, "the client left before it was sent on"),
    );
    let bytes = proxy.arriving.receive(body, announced).await?;
    let permit = match signature {
        Some(signature) => Some(proxy.signer.admit(signature, &bytes).await.map_err(Refusal::forbidden)?),
        None => None,
    };
    let betas = head.headers.get_all(api::BETA_HEADER).iter().filter_map(|betas| betas.to_str().ok());
    let context = RequestContext {
        endpoint,
        upstream: upstream.to_string(),
        credential: super::names::credential(&head),
        betas: betas.collect::<Vec<_>>().join(","),
        now: relay.report.time,
        wants_new_edits,
        asks_for_summary: api::asks_for_summary(|name| head.headers.get(name)?.to_str().ok()),
        remedy: None,
    };
    let sending = Sending { upstream, head, permit };
    if is_read {
        return sending.prune_and_send(context, bytes, relay).await;
    }
    relay.report.finding = passed;
    Ok((sending.send(bytes, None, relay).await?, None))
}

impl From<BodyError> for Refusal {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::TooLarge => Self(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is larger than the limit of {} MiB", PROXY_BODY_BYTES >> 20),
            ),
            BodyError::NoRoom => Self(
                StatusCode::SERVICE_UNAVAILABLE,
                "other requests hold all the memory that there is for bodies; try again".to_owned(),
            ),
            BodyError::NeedsStore(cause) => {
                Self(StatusCode::SERVICE_UNAVAILABLE, format!("{cause}; the proxy's warnings say more"))
            }
            BodyError::Unreadable(cause) => Self(StatusCode::BAD_REQUEST, format!("the body did not arrive: {cause}")),
            BodyError::Unredacted(cause) => Self(
                StatusCode::BAD_REQUEST,
                format!("the policy redacts secrets, and cannot do that in this body: {cause}"),
            ),
            BodyError::Internal(cause) => Self(StatusCode::INTERNAL_SERVER_ERROR, cause),
        }
    }
}

impl IntoResponse for Refusal {
    /// Amazon's SDKs find the message at `message`, and every other provider's at `error.message`.
    fn into_response(self) -> Response {
        let kind = match self.0 {
            StatusCode::PAYLOAD_TOO_LARGE => "request_too_large",
            StatusCode::FORBIDDEN => "permission_error",
            status if status.is_server_error() => "api_error",
            _ => "invalid_request_error",
        };
        let message = format!("secateur: {}", self.1);
        let body =
            serde_json::json!({ "type": "error", "error": { "type": kind, "message": message }, "message": message });
        let retry = (self.0 == StatusCode::SERVICE_UNAVAILABLE).then_some([(header::RETRY_AFTER, "2")]);
        (self.0, [(header::CONTENT_TYPE, "application/json")], retry, body.to_string()).into_response()
    }
}
