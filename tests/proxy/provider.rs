//! A provider that refuses what the real ones would, and otherwise plays a model that calls a tool.

use std::collections::VecDeque;
use std::io::Write;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use http_body::Frame;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::validator::{self, Api};
use crate::{harness, replies};

pub struct Provider {
    pub url: String,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    seen: Vec<Request<Bytes>>,
    planned: VecDeque<oneshot::Receiver<Response>>,
}

impl Provider {
    pub fn start() -> Self {
        let shared = Arc::default();
        Self { url: harness::serve(Router::new().fallback(answer).with_state(Arc::clone(&shared))), shared }
    }

    /// The next request gets no answer until one is sent here.
    pub fn hold(&self) -> oneshot::Sender<Response> {
        let (sender, receiver) = oneshot::channel();
        self.shared.lock().unwrap().planned.push_back(receiver);
        sender
    }

    pub fn plan(&self, response: impl IntoResponse) {
        self.hold().send(response.into_response()).unwrap();
    }

    /// The next reply's body is what is sent here, as it is sent.
    pub fn plan_stream(&self) -> mpsc::UnboundedSender<std::io::Result<&'static str>> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.plan(([(header::CONTENT_TYPE, "text/event-stream")], Body::new(Trickle(receiver))));
        sender
    }

    pub fn seen(&self) -> Vec<Request<Bytes>> {
        self.shared.lock().unwrap().seen.clone()
    }

    pub fn last(&self) -> Request<Bytes> {
        self.shared.lock().unwrap().seen.last().expect("a request").clone()
    }

    pub fn last_text(&self) -> String {
        String::from_utf8(self.last().body().to_vec()).unwrap()
    }
}

async fn answer(State(shared): State<Arc<Mutex<Shared>>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let request = Request::from_parts(head, axum::body::to_bytes(body, usize::MAX).await.unwrap());
    let planned = {
        let mut shared = shared.lock().unwrap();
        shared.seen.push(request.clone());
        shared.planned.pop_front()
    };
    if let Some(planned) = planned {
        return planned.await.unwrap_or_default();
    }
    let path = request.uri().path();
    let api = match path.rsplit(['/', ':']).next().unwrap_or_default() {
        "messages" | "count_tokens" => Api::Anthropic,
        "completions" => Api::Chat,
        "responses" | "input_tokens" => Api::Responses,
        "generateContent" | "streamGenerateContent" => Api::Gemini,
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    if let Err(fault) = validator::validate(api, request.body()) {
        let error = json!({"type": "error", "error": {"type": "invalid_request_error", "message": fault.message}});
        return (StatusCode::BAD_REQUEST, error.to_string()).into_response();
    }
    let body: Value = serde_json::from_slice(request.body()).unwrap();
    let streams = body["stream"] == true || path.contains(":stream");
    let reply = replies::reply(api, &body, request.body().len(), streams);
    let kind = [(header::CONTENT_TYPE, if streams { "text/event-stream" } else { "application/json" })];
    if request.headers().get(header::ACCEPT_ENCODING).is_some_and(|names| names.to_str().unwrap().contains("gzip")) {
        return (kind, [(header::CONTENT_ENCODING, "gzip")], gzip(reply.as_bytes())).into_response();
    }
    (kind, reply).into_response()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

struct Trickle(mpsc::UnboundedReceiver<std::io::Result<&'static str>>);

impl HttpBody for Trickle {
    type Data = Bytes;
    type Error = std::io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<std::io::Result<Frame<Bytes>>>> {
        self.0.poll_recv(context).map(|next| next.map(|piece| piece.map(|text| Frame::data(text.into()))))
    }
}
