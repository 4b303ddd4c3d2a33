//! What changes in a head on its way through.

use std::net::{IpAddr, SocketAddr};

use http::header::{CONNECTION, CONTENT_LENGTH, COOKIE, EXPECT, Entry, HOST, TE, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Version};
use hyper::body::Body;
use ipnet::IpNet;
use smallvec::SmallVec;

use super::tunnel;
use crate::event::reads_as;
use crate::route::guard::URL_OVERRIDE_HEADERS;

const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

const OWN_PREFIX: &str = "tollhook-";
/// PHP reads `X_Forwarded_For` as `X-Forwarded-For`, so these pass in their proper spelling only.
const EXACT_SPELLING_ONLY: [&str; 5] =
    ["x-forwarded-for", "x-forwarded-proto", "content-type", "content-length", "transfer-encoding"];

/// The other end of a connection.
#[derive(Clone)]
pub struct Peer {
    pub address: IpAddr,
    text: HeaderValue,
}

impl Peer {
    pub fn new(address: IpAddr) -> Self {
        let address = address.to_canonical();
        Self { address, text: address.to_string().try_into().expect("an address is a valid header value") }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("the request needs one valid Host header")]
    Host,
    #[error("the request's target is not a path")]
    Target,
    #[error("chunked is the only transfer coding that is supported")]
    Coding,
}

/// Gives a request the head that the app is to see, be it now or in a later delivery.
pub fn prepare<B: Body>(request: &mut Request<B>, peer: &Peer, is_tls: bool) -> Result<(), Malformed> {
    let is_path = request.uri().path().starts_with('/') || request.uri() == "*" && request.method() == Method::OPTIONS;
    if !is_path || request.method() == Method::CONNECT {
        return Err(Malformed::Target);
    }
    unify_host(request)?;
    let upgrade = tunnel::offer(request);
    let version = request.version();
    let headers = request.headers_mut();
    if headers.contains_key(TRANSFER_ENCODING) && tokens(headers, &TRANSFER_ENCODING).count() != 1 {
        return Err(Malformed::Coding);
    }
    let takes_trailers = tokens(headers, &TE).any(|token| token.eq_ignore_ascii_case(b"trailers"));

    // Before anything is added, or the sender could name it in `Connection` to have it removed.
    drop_hop_by_hop(headers);
    drop_reserved(headers);
    if let Some(protocol) = upgrade {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, protocol);
    }
    if takes_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    if version == Version::HTTP_2 {
        join(headers, COOKIE, b"; ");
    }
    if headers.append(X_FORWARDED_FOR, peer.text.clone()) {
        join(headers, X_FORWARDED_FOR, b", ");
    }
    if is_tls {
        headers.entry(X_FORWARDED_PROTO).or_insert(HeaderValue::from_static("https"));
    }
    Ok(())
}

/// Leaves one `Host`, so that the guard and the app read the same one.
fn unify_host<B>(request: &mut Request<B>) -> Result<(), Malformed> {
    if request.headers().get_all(HOST).iter().nth(1).is_some() {
        return Err(Malformed::Host);
    }
    if let Some(authority) = request.uri().authority() {
        let host = HeaderValue::from_str(authority.as_str()).map_err(|_| Malformed::Host)?;
        request.headers_mut().insert(HOST, host);
    }
    // An app that builds its URL from the host must not find a path or a query in it.
    let is_valid = |byte: &u8| byte.is_ascii_alphanumeric() || b"-._~:[]".contains(byte) || !byte.is_ascii();
    match request.headers().get(HOST) {
        Some(host) if host.as_bytes().iter().all(is_valid) => Ok(()),
        None if request.version() == Version::HTTP_10 => Ok(()),
        _ => Err(Malformed::Host),
    }
}

/// The comma-separated words of all the lines under `name`.
pub fn tokens<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl DoubleEndedIterator<Item = &'a [u8]> + use<'a> {
    let lines = headers.get_all(name).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

fn join(headers: &mut HeaderMap, name: HeaderName, separator: &[u8]) {
    if let Entry::Occupied(mut lines) = headers.entry(name)
        && let Ok(joined) = lines.iter().map(HeaderValue::as_bytes).collect::<Vec<_>>().join(separator).try_into()
    {
        lines.insert(joined);
    }
}

fn drop_where(headers: &mut HeaderMap, is_unwanted: impl Fn(&HeaderMap, &HeaderName) -> bool) {
    let unwanted: SmallVec<[_; 4]> = headers.keys().filter(|name| is_unwanted(headers, name)).cloned().collect();
    for name in unwanted {
        headers.remove(name);
    }
}

pub fn drop_hop_by_hop(headers: &mut HeaderMap) {
    let names_others = tokens(headers, &CONNECTION).any(|token| !token.eq_ignore_ascii_case(b"keep-alive"));
    drop_where(headers, |headers, name| match name.as_str() {
        "connection" | "keep-alive" | "proxy-connection" | "te" | "transfer-encoding" | "upgrade" => true,
        "host" | "content-length" => false,
        name => names_others && tokens(headers, &CONNECTION).any(|token| token.eq_ignore_ascii_case(name.as_bytes())),
    });
}

/// Removes what a sender may not say to the app, from a head or from trailers.
pub fn drop_reserved(headers: &mut HeaderMap) {
    drop_where(headers, |headers, name| {
        // tollhook has answered this itself, on reading the body.
        if name == EXPECT {
            return headers[name].as_bytes().eq_ignore_ascii_case(b"100-continue");
        }
        let name = name.as_str();
        name.get(..OWN_PREFIX.len()).is_some_and(|start| reads_as(start, OWN_PREFIX))
            || URL_OVERRIDE_HEADERS.iter().any(|known| reads_as(name, known))
            || EXACT_SPELLING_ONLY.iter().any(|known| reads_as(name, known) && name != *known)
    });
}

/// A reply may give its length twice, which hyper accepts when it reads but not when it writes.
pub fn merge_lengths(headers: &mut HeaderMap) {
    let repeated = tokens(headers, &CONTENT_LENGTH).nth(1).and_then(|length| HeaderValue::from_bytes(length).ok());
    if let Some(length) = repeated {
        headers.insert(CONTENT_LENGTH, length);
    }
}

/// Who sent a prepared request: the nearest hop that is not a trusted proxy.
pub fn client_address(headers: &HeaderMap, peer: &Peer, trusted: &[IpNet]) -> IpAddr {
    let mut hops = tokens(headers, &X_FORWARDED_FOR).rev().skip(1);
    let mut client = peer.address;
    while trusted.iter().any(|network| network.contains(&client))
        && let Some(hop) = hops.next().and_then(parse_hop)
    {
        client = hop.to_canonical();
    }
    client
}

/// Some load balancers add the port.
fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?;
    hop.parse().ok().or_else(|| Some(hop.parse::<SocketAddr>().ok()?.ip()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forwarded_addresses_are_believed_only_from_trusted_proxies() {
        let trusted = ["10.0.0.0/8".parse().unwrap()];
        for (peer, forwarded, client) in [
            ("198.51.100.1", "203.0.113.9", "198.51.100.1"),
            ("10.0.0.1", "203.0.113.9", "203.0.113.9"),
            ("::ffff:10.0.0.1", "203.0.113.9:4711", "203.0.113.9"),
            ("10.0.0.1", "192.0.2.66, 203.0.113.9, 10.0.0.2", "203.0.113.9"),
            ("10.0.0.1", "203.0.113.9, unknown", "10.0.0.1"),
            ("10.0.0.1", "[2001:db8::1]:80", "2001:db8::1"),
        ] {
            let peer = Peer::new(peer.parse().unwrap());
            let request = Request::get("/").header(HOST, "shop.example").header(X_FORWARDED_FOR, forwarded);
            let mut request = request.body(String::new()).unwrap();
            prepare(&mut request, &peer, false).unwrap();
            assert_eq!(client_address(request.headers(), &peer, &trusted).to_string(), client, "{forwarded}");
        }
    }
}
