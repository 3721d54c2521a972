//! The bodies of a call's request and response. Each books the memory that it holds for the client.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use gantry_grpc::framing::Framing;
use hyper::body::{Body, Frame, Incoming};

use super::connection::Front;
use crate::limits::{Quota, Share};

/// What a call, or a frame that is not sent yet, takes beside its bytes.
const CALL_OVERHEAD: usize = 4 << 10;
const FRAME_OVERHEAD: usize = 256;
/// Settings of an ordinary size are part of a client's own cost.
const ORDINARY_SETTINGS_BYTES: usize = 32 << 10;

/// tonic sets aside as much as a message declares, so that is what counts, and not what has come of it.
pub struct Requests {
    body: Incoming,
    front: Arc<Front>,
    framing: Framing,
    limit: usize,
    is_stream: bool,
    stalled: Share,
}

impl Requests {
    /// It ends with its first message, or tonic would keep that, decoded, for as long as the client liked.
    pub fn one(body: Incoming, front: &Arc<Front>, limit: usize) -> Self {
        let mut requests = Self { is_stream: false, ..Self::stream(body, front, limit) };
        requests.stalled.set(CALL_OVERHEAD);
        requests
    }

    pub fn stream(body: Incoming, front: &Arc<Front>, limit: usize) -> Self {
        let stalled = Share::empty(&front.stalled_bytes);
        Self { body, front: front.clone(), framing: Framing::default(), limit, is_stream: true, stalled }
    }

    fn book(&mut self, chunk: &[u8]) -> Result<(), tonic::Status> {
        self.framing.note(chunk);
        let (declared, front) = (self.framing.largest().min(self.limit), &self.front);
        self.stalled.set(match self.is_stream {
            true => declared.saturating_sub(ORDINARY_SETTINGS_BYTES),
            false => declared + CALL_OVERHEAD,
        });
        let most = front.request_bytes.limit();
        if declared > CALL_OVERHEAD && front.request_bytes.used() + front.stalled_bytes.used() > most {
            return Err(tonic::Status::resource_exhausted(format!("this connection has {most} bytes open")));
        }
        Ok(())
    }
}

impl Body for Requests {
    type Data = Bytes;
    type Error = tonic::Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        if !self.is_stream && self.framing.has_ended_one() {
            return Poll::Ready(None);
        }
        Poll::Ready(ready!(Pin::new(&mut self.body).poll_frame(context)).map(|frame| {
            let frame = frame.map_err(|error| tonic::Status::cancelled(error.to_string()))?;
            frame.data_ref().map_or(Ok(()), |chunk| self.book(chunk)).map(|()| frame)
        }))
    }
}

pub struct Responses {
    pub body: tonic::body::Body,
    pub stalled_bytes: Arc<Quota>,
}

impl Body for Responses {
    type Data = Unsent;
    type Error = tonic::Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Unsent>, Self::Error>>> {
        let frame = Pin::new(&mut self.body).poll_frame(context);
        let unsent = |bytes: Bytes| Unsent { _share: book_unsent(&self.stalled_bytes, bytes.len()), bytes };
        frame.map_ok(|frame| frame.map_data(unsent))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}

pub fn book_unsent(stalled_bytes: &Arc<Quota>, len: usize) -> Share {
    let mut share = Share::empty(stalled_bytes);
    share.set(FRAME_OVERHEAD + len);
    share
}

/// Booked until HTTP/2 has written it.
pub struct Unsent {
    bytes: Bytes,
    _share: Share,
}

impl Buf for Unsent {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}
