//! A request's way through the proxy.

use std::sync::Arc;
use std::time::Instant;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Extension, Router};
use tower_http::timeout::TimeoutBody;

use super::body::{self, BodyError, Encoding, Measured};
use super::connections::{self, Peer};
use super::engine::{Arrival, Prepared, Sequel};
use super::reply::Relay;
use super::report::{Finding, Handling};
use super::signing::SignatureScope;
use super::upstream::{self, Upstream};
use super::{Detour, Proxy, metrics};
use crate::base::limits::PROXY_BODY_BYTES;
use crate::read::api::{self, Endpoint};

/// With the value `none`, a request keeps its earlier edits and gets no new one but a redaction.
const NEW_EDITS_HEADER: &str = "secateur-new-edits";

/// What one listener serves.
pub(super) struct Entrance {
    pub proxy: Arc<Proxy>,
    pub upstream: Upstream,
    pub detours: Vec<(&'static Detour, Upstream)>,
}

/// An answer of the proxy's own.
struct Refusal(StatusCode, String);

pub(super) fn router(entrance: Entrance) -> Router {
    Router::new()
        .route("/_secateur/healthz", get(health))
        .route("/_secateur/metrics", get(measure))
        .route("/_secateur/{*other}", any(StatusCode::NOT_FOUND))
        .fallback(relay)
        .with_state(Arc::new(entrance))
}

/// A proxy without its store is still healthy: a restart would lose the edits that it replays from memory.
async fn health(State(entrance): State<Arc<Entrance>>) -> String {
    entrance.proxy.engine.ledger.trouble().map_or("ok\n".to_owned(), |trouble| format!("degraded: {trouble}\n"))
}

async fn measure(State(entrance): State<Arc<Entrance>>) -> impl IntoResponse {
    let proxy = &entrance.proxy;
    ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], proxy.metrics.to_text(proxy.engine.ledger.trouble().is_none()))
}

async fn relay(State(entrance): State<Arc<Entrance>>, Extension(peer): Extension<Peer>, request: Request) -> Response {
    let mut relay = Relay::begin(Arc::clone(&entrance.proxy), &request);
    let refusal = match prepare(&entrance, peer, request, &mut relay).await {
        Ok((upstream, request, sequel)) => {
            relay.is_under_way = Some(entrance.proxy.under_way.subscribe());
            match upstream.send(request).await {
                Ok(response) => return relay.pass_on(response, sequel),
                Err(cause) => {
                    let message = format!("no answer from the upstream: {cause}");
                    relay.report.error = Some(message.clone());
                    Refusal(StatusCode::BAD_GATEWAY, message)
                }
            }
        }
        Err(refusal) => {
            relay.report.finding = Finding::new(Handling::Refused, &refusal.1);
            refusal
        }
    };
    relay.report.status = Some(refusal.0.as_u16());
    refusal.into_response()
}

impl Entrance {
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

/// The request as the upstream is to have it.
async fn prepare<'e>(
    entrance: &'e Entrance,
    Peer(peer): Peer,
    request: Request,
    relay: &mut Relay,
) -> Result<(&'e Upstream, Request, Option<Sequel>), Refusal> {
    let ((mut head, body), proxy) = (request.into_parts(), &entrance.proxy);
    let upstream = entrance.direct(&mut head);
    let upstream =
        upstream.ok_or_else(|| Refusal(StatusCode::BAD_REQUEST, "use the proxy as a base URL".to_owned()))?;
    let endpoint = Endpoint::of_request(head.uri.path(), |name| head.headers.contains_key(name));
    if upstream::is_websocket(&head.headers) && endpoint.is_some() {
        // This is the status on which Codex falls back to HTTP.
        return Err(Refusal(StatusCode::UPGRADE_REQUIRED, "a WebSocket cannot be pruned; use HTTP".to_owned()));
    }
    let signature = SignatureScope::of(&head.headers);
    // The proxy cannot check the signature, so whoever gets this far spends on the proxy's own account.
    if signature
        .as_ref()
        .is_some_and(|scope| !peer.ip().to_canonical().is_loopback() || !scope.service.starts_with("bedrock"))
    {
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
    if endpoint.is_none() && signature.is_none() {
        return Ok((upstream, Request::from_parts(head, body), None));
    }

    // This stands if the client leaves before there is more to say.
    let passed = std::mem::replace(
        &mut relay.report.finding,
        Finding::new(Handling::Refused, "the client left before it was sent on"),
    );
    let mut bytes = proxy.arriving.receive(body, announced).await?;
    let mut sequel = None;
    if let Some(endpoint) = endpoint {
        let betas = head.headers.get_all(api::BETA_HEADER).iter().filter_map(|betas| betas.to_str().ok());
        let (betas, credential) = (betas.collect::<Vec<_>>().join(","), super::names::credential(&head));
        let arrival = Arrival { endpoint, betas, credential, now: relay.report.time, wants_new_edits };
        sequel = prune(arrival, &mut head, &mut bytes, relay).await?;
    } else {
        relay.report.finding = passed;
    }
    if head.method != Method::GET {
        head.headers.insert(header::CONTENT_LENGTH, bytes.len().into());
    }
    let mut request = Request::from_parts(head, ());
    if let Some(scope) = signature {
        let unsigned = |cause| {
            Refusal(StatusCode::FORBIDDEN, format!("the proxy needs AWS credentials of its own to sign again: {cause}"))
        };
        proxy.signer.sign(&mut request, &bytes, &scope).await.map_err(unsigned)?;
    }
    Ok((upstream, request.map(|()| Body::from(bytes)), sequel))
}

async fn prune(
    arrival: Arrival,
    head: &mut Parts,
    bytes: &mut Bytes,
    relay: &mut Relay,
) -> Result<Option<Sequel>, BodyError> {
    let (started, mut sequel) = (Instant::now(), None);
    match decode_and_prune(Arc::clone(&relay.proxy), arrival, Encoding::of(&head.headers), bytes.clone()).await {
        Ok((edited, Prepared { finding, sequel: left, .. })) => {
            if let Some(edited) = edited {
                head.headers.remove(header::CONTENT_ENCODING);
                *bytes = edited;
            }
            (relay.report.finding, relay.report.shadow, sequel) = (finding, relay.proxy.engine.shadow, left);
        }
        Err(BodyError::Unreadable(cause)) if relay.proxy.engine.guards_secrets() => {
            return Err(BodyError::Unredacted(cause));
        }
        Err(BodyError::Unreadable(cause)) => {
            relay.report.finding = Finding::new(Handling::Unreadable, format!("unreadable, sent as it came: {cause}"));
        }
        Err(error) => return Err(error),
    }
    relay.report.finding.seconds = Some(started.elapsed().as_secs_f64());
    Ok(sequel)
}

/// Also returns the edited body, if there is one.
async fn decode_and_prune(
    proxy: Arc<Proxy>,
    arrival: Arrival,
    encoding: Encoding,
    bytes: Bytes,
) -> Result<(Option<Bytes>, Prepared), BodyError> {
    let compressed = (encoding != Encoding::Identity).then(|| bytes.clone());
    let measured = match compressed {
        Some(compressed) => Some(aside(move || encoding.measure(&compressed)).await?),
        None => None,
    };
    let decoded_length = measured.as_ref().map(|measured| match measured {
        Measured::Decoded(decoded) => decoded.len(),
        Measured::Large(length) => *length,
    });
    // Room for the edited copy, and for the decoded one.
    let mut room = proxy.working.room(decoded_length.map_or(bytes.len(), |length| 2 * length)).await?;
    aside(move || {
        let decoded = match measured {
            Some(Measured::Decoded(decoded)) => Some(decoded),
            Some(Measured::Large(length)) => Some(encoding.decode(&bytes, length)?),
            None => None,
        };
        let half = decoded.as_ref().and_then(|_| room.split(room.num_permits() / 2));
        let bytes = decoded.zip(half).map_or(bytes, |(decoded, half)| body::budgeted(decoded, half));
        let mut prepared = proxy.engine.prepare(&arrival, &bytes)?;
        Ok((prepared.body.take().map(|edited| body::budgeted(edited, room)), prepared))
    })
    .await
}

/// The store blocks, and a large request would hold up every stream that shares its thread.
async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, BodyError> + Send + 'static,
) -> Result<T, BodyError> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|_| Err(BodyError::Internal("a fault in Secateur".to_owned())))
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
                format!("the policy redacts secrets, and this body cannot be read: {cause}"),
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
