//! Answers a gateway that asks whether it may send a request straight to the app.
//!
//! The question is the request's own headers, with its method, target and host in three more. The answer is only yes
//! or no, which anyone could also learn by sending the request, so it needs no token.

use std::sync::Arc;

use http::header::{CONNECTION, HOST, UPGRADE};
use http::{HeaderMap, HeaderValue, Method, Request, Uri};
use http_body_util::BodyExt;

use super::body::RequestBody;
use super::decision::{RequestDecision, decide};
use super::dispatch::decision;
use super::state::ConnectionState;
use crate::client::set_target;
use crate::config::Config;
use crate::proxy;

/// Whether the gateway sends the request's body with its question.
///
/// The path tells, since Caddy lets the visitor's query and headers through.
#[derive(Clone, Copy)]
pub enum Question {
    WithoutBody,
    WithBody,
}

#[derive(Debug, thiserror::Error)]
#[error("the gateway's question needs one {0} header")]
pub struct MissingHeader(&'static str);

impl Question {
    pub fn at(uri: &Uri) -> Option<Self> {
        match uri.path() {
            "/.tollhook/filter" => Some(Self::WithoutBody),
            "/.tollhook/filter-with-body" => Some(Self::WithBody),
            _ => None,
        }
    }

    /// Whether tollhook would pass the request to the app unchecked, and take nothing out of it that matters.
    pub async fn may_bypass(
        self,
        config: &Arc<Config>,
        mut request: Request<RequestBody>,
        connection: &ConnectionState,
    ) -> Result<bool, MissingHeader> {
        let method = only(request.headers(), "X-Forwarded-Method")?;
        let target = only(request.headers(), "X-Forwarded-Uri")?;
        let host = only(request.headers(), "X-Forwarded-Host")?;
        let Ok(method) = Method::from_bytes(method.as_bytes()) else { return Ok(false) };
        *request.method_mut() = method;
        request.headers_mut().insert(HOST, host);
        // A whole URL would name a second host, which the gateway may not go by.
        let is_path = target.as_bytes().starts_with(b"/");
        if !is_path || needs_cleaning(request.headers()) || set_target(&mut request, target.as_bytes()).is_err() {
            return Ok(false);
        }
        Ok(match self {
            Self::WithoutBody => {
                // No header proves that there is no body: over HTTP/2 even a GET can have one of no stated length.
                let mut request = request.map(|_| String::from("unseen"));
                let decided = decide(config, &mut request, connection.peer(), connection.is_https());
                matches!(decided, Ok((RequestDecision::Pass, None)))
            }
            Self::WithBody => {
                matches!(decision(config, &mut request, connection).await, Ok(RequestDecision::Pass))
                    && passes_to_its_end(request.into_body()).await
            }
        })
    }
}

/// The guard ignores what tollhook removes, and a gateway may keep it: `X-Original-URL`, an upgrade to `h2c`, or a header
/// that `Connection` names.
fn needs_cleaning(headers: &HeaderMap) -> bool {
    let names_none = |line: &HeaderValue| {
        ["close", "keep-alive"].iter().any(|it| line.as_bytes().eq_ignore_ascii_case(it.as_bytes()))
    };
    !headers.get_all(CONNECTION).iter().all(names_none)
        || headers.keys().any(|name| name == UPGRADE || proxy::is_reserved(name))
}

fn only(headers: &HeaderMap, name: &'static str) -> Result<HeaderValue, MissingHeader> {
    let mut lines = headers.get_all(name).iter();
    lines.next().filter(|_| lines.next().is_none()).cloned().ok_or(MissingHeader(name))
}

/// A body that names a route late fails as it is read.
async fn passes_to_its_end(mut body: RequestBody) -> bool {
    while let Some(frame) = body.frame().await {
        if frame.is_err() {
            return false;
        }
    }
    true
}
