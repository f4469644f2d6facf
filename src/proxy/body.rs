//! Taking in a body and undoing its compression, within the memory that all requests share.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::{HeaderMap, header};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::base::limits::{PROXY_BODY_BYTES, PROXY_MEMORY_BYTES};

/// What a compressed body may decode to before it has been measured and given room.
const ON_TRUST_BYTES: usize = 2 << 20;
/// Less than clients wait for a reply's first byte.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub(super) enum BodyError {
    TooLarge,
    NoRoom,
    Unreadable(String),
    /// The store is down, and the request cannot go without it. It says why.
    NeedsStore(&'static str),
    /// It cannot be read, and must not go on as it came.
    Unredacted(String),
    /// Secateur is at fault. As it came, the request could lack a redaction or undo an edit, so it is not sent.
    Internal(String),
}

/// Bytes that requests may hold. Bodies as they arrive have one and the work on them another, so
/// that those which wait for the second cannot keep it from being freed.
pub(super) struct MemoryBudget(Arc<Semaphore>);

/// Bytes that give their room back when the last copy is dropped.
struct Budgeted {
    bytes: Vec<u8>,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Budgeted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub(super) fn budgeted(bytes: Vec<u8>, room: OwnedSemaphorePermit) -> Bytes {
    Bytes::from_owner(Budgeted { bytes, _room: room })
}

impl MemoryBudget {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(PROXY_MEMORY_BYTES)))
    }

    /// Waits its turn. A request that needs more than there is gets all of it.
    pub async fn room(&self, bytes: usize) -> Result<OwnedSemaphorePermit, BodyError> {
        let wanted = Arc::clone(&self.0).acquire_many_owned(bytes.min(PROXY_MEMORY_BYTES) as u32);
        tokio::time::timeout(LONGEST_WAIT, wanted).await.ok().and_then(Result::ok).ok_or(BodyError::NoRoom)
    }

    pub async fn receive(&self, mut body: Body, announced: usize) -> Result<Bytes, BodyError> {
        if announced > PROXY_BODY_BYTES {
            return Err(BodyError::TooLarge);
        }
        let (mut room, mut bytes) = (self.room(announced).await?, Vec::with_capacity(announced));
        while !body.is_end_stream()
            && let Some(frame) = body.frame().await
        {
            let frame = frame.map_err(|error| BodyError::Unreadable(error.to_string()))?;
            let Ok(data) = frame.into_data() else { continue };
            let length = bytes.len() + data.len();
            if length > PROXY_BODY_BYTES {
                return Err(BodyError::TooLarge);
            } else if length > room.num_permits() {
                room.merge(self.room(length - room.num_permits()).await?);
            }
            bytes.extend_from_slice(&data);
        }
        Ok(budgeted(bytes, room))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    Identity,
    Gzip,
    Deflate,
    Brotli,
    Zstd,
    Unknown,
}

/// A compressed body, as far as it is worked out.
pub(super) enum Measured {
    Decoded(Vec<u8>),
    /// It decodes to so many bytes, which need room first.
    Large(usize),
}

fn undecodable(error: io::Error) -> BodyError {
    BodyError::Unreadable(format!("cannot be decoded: {error}"))
}

impl Encoding {
    pub fn of(headers: &HeaderMap) -> Self {
        let names: Vec<_> = headers.get_all(header::CONTENT_ENCODING).iter().map(|name| name.as_bytes()).collect();
        match names.join(&b',').to_ascii_lowercase().as_slice() {
            b"" | b"identity" => Self::Identity,
            b"gzip" | b"x-gzip" => Self::Gzip,
            b"deflate" => Self::Deflate,
            b"br" => Self::Brotli,
            b"zstd" => Self::Zstd,
            _ => Self::Unknown,
        }
    }

    /// Reads at most `limit` decoded bytes.
    fn reader<'b>(self, bytes: &'b [u8], limit: usize) -> io::Result<impl Read + 'b> {
        let reader: Box<dyn Read> = match self {
            Self::Identity => Box::new(bytes),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(bytes)),
            Self::Deflate => Box::new(flate2::bufread::ZlibDecoder::new(bytes)),
            Self::Brotli => Box::new(brotli_decompressor::Decompressor::new(bytes, 1 << 16)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(bytes)?),
            Self::Unknown => return Err(io::Error::other("its Content-Encoding is unknown")),
        };
        Ok(reader.take(limit as u64))
    }

    /// Decodes what is written to it, a piece at a time.
    pub fn writer(self, decoded: impl Write + Send + 'static) -> Option<Box<dyn Write + Send>> {
        Some(match self {
            Self::Identity => Box::new(decoded),
            Self::Gzip => Box::new(flate2::write::MultiGzDecoder::new(decoded)),
            Self::Deflate => Box::new(flate2::write::ZlibDecoder::new(decoded)),
            Self::Brotli => Box::new(brotli_decompressor::DecompressorWriter::new(decoded, 1 << 14)),
            Self::Zstd => Box::new(zstd::stream::write::Decoder::new(decoded).ok()?),
            Self::Unknown => return None,
        })
    }

    /// A few kilobytes can claim gigabytes, so a large body is measured before it is kept.
    pub fn measure(self, bytes: &[u8]) -> Result<Measured, BodyError> {
        let (mut decoded, mut reader) = (Vec::new(), self.reader(bytes, PROXY_BODY_BYTES + 1).map_err(undecodable)?);
        if reader.by_ref().take(ON_TRUST_BYTES as u64).read_to_end(&mut decoded).map_err(undecodable)? < ON_TRUST_BYTES
        {
            return Ok(Measured::Decoded(decoded));
        }
        drop(decoded);
        let rest =
            io::copy(&mut io::BufReader::with_capacity(1 << 18, reader), &mut io::sink()).map_err(undecodable)?;
        Some(ON_TRUST_BYTES + rest as usize)
            .filter(|length| *length <= PROXY_BODY_BYTES)
            .map(Measured::Large)
            .ok_or(BodyError::TooLarge)
    }

    pub fn decode(self, bytes: &[u8], length: usize) -> Result<Vec<u8>, BodyError> {
        let mut decoded = Vec::with_capacity(length);
        self.reader(bytes, length).and_then(|mut reader| reader.read_to_end(&mut decoded)).map_err(undecodable)?;
        Ok(decoded)
    }
}
