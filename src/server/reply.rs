//! A reply's body on its way out, which keeps its request in flight until hyper has taken all of it.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};

use super::state::InFlight;
use crate::budget::holding;

pub struct TrackedReply<B> {
    pub body: B,
    pub in_flight: InFlight,
}

impl<B: Body<Data = Bytes> + Unpin> Body for TrackedReply<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        let state = &self.in_flight.0;
        if !state.is_http2_request() {
            return polled;
        }
        // Flow control can stall a stream while the socket takes all that it is given. Only the pieces show that.
        polled.map_ok(|frame| frame.map_data(|piece| holding(piece, state.begin_send())))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
