//! WebSockets. No other protocol is let through: in a tunnel such as `h2c`, requests would reach the
//! app without meeting the guard.

use http::header::{CONNECTION, UPGRADE};
use http::{HeaderMap, HeaderValue, Method, Request, Response, Version};
use hyper::body::Body;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;

use super::headers::tokens;
use crate::client::Error;

/// For each direction.
const BUFFER: usize = 4 << 10;

pub struct Tunnel {
    visitor: OnUpgrade,
    app: OnUpgrade,
}

fn is_websocket(headers: &HeaderMap) -> bool {
    headers.get(UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

/// The value of `Upgrade`, if the request opens a WebSocket.
pub fn offer<B: Body>(request: &Request<B>) -> Option<HeaderValue> {
    let headers = request.headers();
    let is_handshake = is_websocket(headers)
        && (request.method(), request.version()) == (&Method::GET, Version::HTTP_11)
        && request.body().is_end_stream()
        && tokens(headers, &CONNECTION).any(|token| token.eq_ignore_ascii_case(b"upgrade"));
    is_handshake.then(|| headers[UPGRADE].clone())
}

/// For a prepared request, which keeps `Upgrade` only if it is a handshake.
pub fn requested<B>(request: &mut Request<B>) -> Option<OnUpgrade> {
    request.headers().contains_key(UPGRADE).then(|| hyper::upgrade::on(request))
}

impl Tunnel {
    /// With the buffer in which hyper read each side's head, which it keeps.
    pub const BYTES: usize = 2 * BUFFER + (16 << 10);

    pub(super) fn between<B>(visitor: Option<OnUpgrade>, response: &mut Response<B>) -> Result<Self, Error> {
        match visitor.filter(|_| is_websocket(response.headers())) {
            Some(visitor) => Ok(Self { visitor, app: hyper::upgrade::on(response) }),
            None => Err(Error::Broken("the app switched to a protocol that was not asked for".into())),
        }
    }

    /// Once the 101 is out, copies both ways until both sides have closed, one fails, or `stop` is ready.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Ok((visitor, app)) = tokio::try_join!(self.visitor, self.app) else { return };
        let [mut visitor, mut app] = [visitor, app].map(TokioIo::new);
        tokio::select! {
            _ = tokio::io::copy_bidirectional_with_sizes(&mut visitor, &mut app, BUFFER, BUFFER) => {}
            () = stop => {}
        }
    }
}
