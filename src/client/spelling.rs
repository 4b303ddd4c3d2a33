//! Sending header names in a given letter case.
//!
//! hyper keeps spellings in a private extension, which it makes only when it parses a request. So a
//! request with the wanted names is parsed in memory, once for each list of names.

use std::cell::{Cell, RefCell};
use std::collections::hash_map::{Entry, HashMap};
use std::convert::Infallible;
use std::future::pending;
use std::pin::pin;
use std::task::{Context, Waker};

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{Extensions, HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use smallvec::SmallVec;

use super::Body;

const MAX_CACHED_LISTS: usize = 64;

thread_local! {
    static CACHE: RefCell<HashMap<Vec<u8>, Spelling>> = RefCell::default();
}

struct Spelling {
    names: Vec<HeaderName>,
    extensions: Extensions,
}

/// A request whose header names go out exactly as `lines` has them, such as `event::Headers::iter`.
/// It always has one `Content-Length`, which is the body's, and is never chunked.
pub fn spelled_request<N: AsRef<[u8]>, V: AsRef<[u8]>>(
    method: Method,
    target: Uri,
    lines: impl IntoIterator<Item = (N, V)>,
    body: Bytes,
) -> Result<Request<Body>, http::Error> {
    let mut names = Vec::with_capacity(512);
    let mut values = Vec::with_capacity(1000);
    let mut spans = SmallVec::<[_; 32]>::new();
    for (name, value) in lines {
        names.extend_from_slice(name.as_ref());
        names.push(b'\n');
        spans.push(values.len()..values.len() + value.as_ref().len());
        values.extend_from_slice(value.as_ref());
    }
    let values = Bytes::from(values);

    CACHE.with_borrow_mut(|cache| {
        if cache.len() > MAX_CACHED_LISTS {
            cache.clear();
        }
        let spelling = match cache.entry(names) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let spelling = Spelling::of(new.key())?;
                new.insert(spelling)
            }
        };
        let mut headers = HeaderMap::with_capacity(spans.len() + 2);
        for (name, span) in spelling.names.iter().zip(spans).filter(|&(name, _)| name != TRANSFER_ENCODING) {
            headers.append(name, HeaderValue::from_maybe_shared(values.slice(span))?);
        }
        headers.insert(CONTENT_LENGTH, body.len().into());

        let mut request = Request::builder().method(method).uri(target).body(body.into())?;
        *request.headers_mut() = headers;
        *request.extensions_mut() = spelling.extensions.clone();
        Ok(request)
    })
}

impl Spelling {
    /// Each of `list`'s names ends in a line feed.
    fn of(list: &[u8]) -> Result<Self, http::Error> {
        let mut names = Vec::new();
        let mut head = b"GET / HTTP/1.0\r\n".to_vec();
        for line in list.split_inclusive(|&byte| byte == b'\n') {
            let spelled = &line[..line.len() - 1];
            let name = HeaderName::from_bytes(spelled)?;
            if name != TRANSFER_ENCODING {
                head.extend([spelled, b": 0\r\n"].concat());
            }
            names.push(name);
        }
        head.extend(b"\r\n");

        let extensions = Cell::new(Extensions::new());
        let service = service_fn(|request: Request<_>| {
            extensions.set(request.into_parts().0.extensions);
            pending::<Result<Response<String>, Infallible>>()
        });
        let wire = TokioIo::new(tokio::io::join(&head[..], Vec::new()));
        let parser =
            http1::Builder::new().preserve_header_case(true).max_headers(names.len()).serve_connection(wire, service);
        // Memory is always ready, so one poll reaches the service.
        _ = pin!(parser).poll(&mut Context::from_waker(Waker::noop()));
        Ok(Self { names, extensions: extensions.take() })
    }
}
