//! Relays a reply as it arrives, and reports the request when it ends, however it ends.

use std::io::{self, Write};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::SystemTime;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::response::Response;
use http_body::{Frame, SizeHint};
use tokio::sync::watch;

use super::body::Encoding;
use super::engine::FollowUp;
use super::report::{Finding, Handling, RequestReport, Tokens, shortened};
use super::{Proxy, locked, upstream};
use crate::base::time;
use crate::base::wording::printable;
use crate::read::UsageStream;

/// One request and its reply.
pub(super) struct Relay {
    pub proxy: Arc<Proxy>,
    pub report: RequestReport,
    pub follow_up: Option<FollowUp>,
    /// From when the request is sent on, a shutdown waits for it.
    pub is_under_way: Option<watch::Receiver<()>>,
    usage: UsageSink,
    /// Takes the reply as it comes, and hands it to `usage` decoded.
    decoder: Option<Box<dyn Write + Send>>,
}

#[derive(Clone, Default)]
struct UsageSink(Arc<Mutex<UsageStream>>);

impl Write for UsageSink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        locked(&self.0).push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Relay {
    pub fn begin(proxy: Arc<Proxy>, request: &Request) -> Self {
        let report = RequestReport {
            time: time::since_epoch(SystemTime::now()),
            method: shortened(request.method().as_str()),
            path: shortened(request.uri().path()),
            finding: Finding::new(Handling::Passed, "passed through"),
            ..RequestReport::default()
        };
        Self { proxy, report, follow_up: None, is_under_way: None, usage: UsageSink::default(), decoder: None }
    }

    pub fn pass_on(mut self, response: Response, mut follow_up: Option<FollowUp>) -> Response {
        self.report.status = Some(response.status().as_u16());
        if let Some(follow_up) = follow_up.as_mut().filter(|_| response.status().is_success()) {
            follow_up.unsaved.drain(..).for_each(|record| self.proxy.engine.ledger.save_later(record));
            self.decoder = Encoding::of(response.headers()).writer(self.usage.clone());
        }
        self.follow_up = follow_up.filter(|_| response.status().is_success());
        response.map(|body| Body::new(Relayed { body, relay: self }))
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // A stream that was cut short does not decode to its end, but its start may hold the usage.
        let _ = self.decoder.take().map(|mut decoder| decoder.flush());
        let (proxy, mut report) = (Arc::clone(&self.proxy), std::mem::take(&mut self.report));
        let (reported, is_under_way) = (locked(&self.usage.0).found, self.is_under_way.take());
        report.usage = reported.usage.map(Tokens::of);
        // The client's next request can come at once, and needs what this one has shown.
        let final_writes = self.follow_up.take().map(|follow_up| proxy.engine.learn(follow_up, reported));
        report.account = final_writes.as_ref().map(|final_writes| final_writes.entry.sums);
        proxy.metrics.count(&report);
        if let Some(fate) = report.unaccounted_fate() {
            *locked(&proxy.unaccounted).entry(fate).or_default() += 1;
        }
        let log = move || {
            let json = serde_json::to_string(&report).expect("a report is plain data");
            tracing::info!(%json, "{}", printable(&report.to_string()));
        };
        match (final_writes, tokio::runtime::Handle::try_current()) {
            (Some(final_writes), Ok(runtime)) => drop(runtime.spawn_blocking(move || {
                proxy.engine.close(final_writes);
                log();
                drop(is_under_way);
            })),
            _ => log(),
        }
    }
}

struct Relayed {
    body: Body,
    relay: Relay,
}

impl HttpBody for Relayed {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let Self { body, relay } = self.get_mut();
        let frame = ready!(Pin::new(body).poll_frame(context));
        match frame.as_ref().map(|frame| frame.as_ref().map(Frame::data_ref)) {
            Some(Ok(Some(data))) => drop(relay.decoder.take_if(|decoder| decoder.write_all(data).is_err())),
            Some(Err(error)) => relay.report.error = Some(format!("the reply broke off: {}", upstream::causes(error))),
            _ => {}
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
