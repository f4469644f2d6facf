//! Pruning a body and sending it on, a second time if the provider refuses it for something of ours.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::Response;

use super::Proxy;
use super::body::{self, BodyError, Encoding, Measured};
use super::engine::{FollowUp, Prepared, RequestContext};
use super::reply::Relay;
use super::report::{Finding, Handling};
use super::server::Refusal;
use super::signing::SigningPermit;
use super::upstream::{self, Upstream};
use crate::base::Digest;
use crate::read::refusal::{self, Cause};

/// A refusal is a few lines, and is read whole before the client gets it.
const LONGEST_REFUSAL: usize = 16 << 20;
const REFUSAL_PATIENCE: Duration = Duration::from_secs(60);

/// A request on its way, less its body.
pub(super) struct Sending<'s> {
    pub upstream: &'s Upstream,
    pub head: Parts,
    pub permit: Option<SigningPermit>,
}

/// The provider's reply, and what is left to do if it has accepted the request.
pub(super) type Answer = (Response, Option<FollowUp>);

pub(super) async fn send(upstream: &Upstream, request: Request, relay: &mut Relay) -> Result<Response, Refusal> {
    relay.is_under_way = Some(relay.proxy.under_way.subscribe());
    upstream.send(request).await.map_err(|cause| no_answer(&cause, relay))
}

fn no_answer(cause: &str, relay: &mut Relay) -> Refusal {
    let message = format!("no answer from the upstream: {cause}");
    relay.report.error = Some(message.clone());
    Refusal(StatusCode::BAD_GATEWAY, message)
}

impl Sending<'_> {
    pub async fn prune_and_send(
        &self,
        context: RequestContext,
        received: Bytes,
        relay: &mut Relay,
    ) -> Result<Answer, Refusal> {
        let (edited, follow_up) = self.prune(context.clone(), received.clone(), relay).await?;
        // Bodies share a budget, so they are kept only while there may be something to take back.
        let kept = edited.clone().map(|edited| (received.clone(), edited));
        let response = self.send(received, edited, relay).await?;
        if !refusal::is_refusal(response.status().as_u16()) {
            return Ok((response, follow_up));
        }
        // Dropping the follow-up hands the conversation's name back, for the second sending or the client's retry.
        let Some(sent) = follow_up.and_then(|follow_up| follow_up.sent) else { return Ok((response, None)) };

        let (proxy, now) = (Arc::clone(&relay.proxy), context.now);
        let mark = |record: &Arc<_>, is_refused| {
            let (proxy, record) = (Arc::clone(&proxy), Arc::clone(record));
            aside(move || {
                proxy.engine.ledger.mark(&record, is_refused, now);
                Ok(())
            })
        };
        mark(&sent.record, true).await?;
        let (response, cause) = read_refusal(response, relay).await?;
        if let Some(((received, edited), remedy)) = kept.zip(sent.remedy(cause)) {
            let (first_body, first_finding) = (Digest::quick(&{ edited }), std::mem::take(&mut relay.report.finding));
            let again = self.prune(RequestContext { remedy: Some(remedy), ..context }, received.clone(), relay).await;
            if let Ok((edited, follow_up)) = again {
                if edited.as_ref().is_none_or(|edited| Digest::quick(edited) != first_body) {
                    let second = self.send(received, edited, relay).await?;
                    if second.status().is_success() {
                        proxy.engine.refused_kinds.learn(&sent, cause, remedy);
                    }
                    if !refusal::is_refusal(second.status().as_u16()) {
                        return Ok((second, follow_up));
                    }
                }
                if let Some(FollowUp { sent: Some(second), .. }) = follow_up {
                    mark(&second.record, true).await?;
                }
            }
            relay.report.finding = first_finding;
        }
        // The refusal was not of our making, and an earlier sending of this very request may have been answered.
        if sent.was_repeat && sent.record.sender.is_some() {
            mark(&sent.record, false).await?;
        }
        Ok((response, None))
    }

    /// Sends the edited body if there is one, and otherwise the one that came.
    pub async fn send(&self, received: Bytes, edited: Option<Bytes>, relay: &mut Relay) -> Result<Response, Refusal> {
        let mut request = Request::from_parts(self.head.clone(), ());
        if edited.is_some() {
            request.headers_mut().remove(header::CONTENT_ENCODING);
        }
        let bytes = edited.unwrap_or(received);
        if request.method() != Method::GET {
            request.headers_mut().insert(header::CONTENT_LENGTH, bytes.len().into());
        }
        if let Some(permit) = &self.permit {
            permit.sign(&mut request, &bytes).map_err(Refusal::forbidden)?;
        }
        send(self.upstream, request.map(|()| Body::from(bytes)), relay).await
    }

    /// Returns the edited body, if there is one.
    async fn prune(
        &self,
        context: RequestContext,
        bytes: Bytes,
        relay: &mut Relay,
    ) -> Result<(Option<Bytes>, Option<FollowUp>), BodyError> {
        let (started, encoding) = (Instant::now(), Encoding::of(&self.head.headers));
        let (edited, follow_up) = match decode_and_prune(Arc::clone(&relay.proxy), context, encoding, bytes).await {
            Ok((edited, Prepared { finding, follow_up, .. })) => {
                (relay.report.finding, relay.report.shadow) = (finding, relay.proxy.engine.shadow);
                (edited, follow_up)
            }
            Err(BodyError::Unreadable(cause)) if relay.proxy.engine.guards_secrets() => {
                return Err(BodyError::Unredacted(cause));
            }
            Err(BodyError::Unreadable(cause)) => {
                relay.report.finding =
                    Finding::new(Handling::Unreadable, format!("unreadable, sent as it came: {cause}"));
                (None, None)
            }
            Err(error) => return Err(error),
        };
        relay.report.finding.seconds = Some(started.elapsed().as_secs_f64());
        Ok((edited, follow_up))
    }
}

/// Returns the same reply, with what it says.
async fn read_refusal(response: Response, relay: &mut Relay) -> Result<(Response, Cause), Refusal> {
    let (head, body) = response.into_parts();
    let bytes = match tokio::time::timeout(REFUSAL_PATIENCE, axum::body::to_bytes(body, LONGEST_REFUSAL)).await {
        Ok(bytes) => bytes.map_err(|error| no_answer(&upstream::causes(&error), relay))?,
        Err(late) => return Err(no_answer(&late.to_string(), relay)),
    };
    let decoded = Encoding::of(&head.headers).decode(&bytes, LONGEST_REFUSAL).unwrap_or_default();
    let cause = Cause::of(head.status.as_u16(), &decoded);
    Ok((Response::from_parts(head, Body::from(bytes)), cause))
}

/// Also returns the edited body, if there is one.
async fn decode_and_prune(
    proxy: Arc<Proxy>,
    context: RequestContext,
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
        let mut prepared = proxy.engine.prepare(&context, &bytes)?;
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
