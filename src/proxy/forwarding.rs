//! What a request's headers say of its visitor, and who is believed.

use std::net::{IpAddr, SocketAddr};

use http::{HeaderMap, HeaderName, HeaderValue};
use ipnet::IpNet;

use super::headers::{Malformed, drop_where, join, starts_like, tokens};
use crate::event::reads_as;

const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// Headers from which apps take a visitor's address, scheme or host: those that begin so, and those that are named so.
const PREFIXES: [&str; 2] = ["forwarded", "x-forwarded"];
const NAMES: [&str; 15] = [
    "cf-connecting-ip",
    "cf-visitor",
    "client-ip",
    "cloudfront-forwarded-proto",
    "fastly-client-ip",
    "front-end-https",
    "ssl-offloaded",
    "true-client-ip",
    "x-client-ip",
    "x-cluster-client-ip",
    "x-original-forwarded-for",
    "x-original-host",
    "x-real-ip",
    "x-scheme",
    "x-url-scheme",
];

/// No real chain of proxies is so long. A request that goes round in a loop gains one or two with each round.
const MAX_HOPS: usize = 64;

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

    pub fn is_among(&self, networks: &[IpNet]) -> bool {
        is_among(self.address, networks)
    }
}

fn is_among(address: IpAddr, networks: &[IpNet]) -> bool {
    networks.iter().any(|network| network.contains(&address))
}

/// Tells the app of the peer. Where TLS has ended here, no proxy has seen the request unless it is a `trusted` one.
pub(super) fn add_peer(
    headers: &mut HeaderMap,
    peer: &Peer,
    is_https: bool,
    trusted: &[IpNet],
) -> Result<(), Malformed> {
    if is_https {
        if !peer.is_among(trusted) {
            drop_where(headers, |_, name| is_forwarding(name.as_str()));
        }
        headers.entry(X_FORWARDED_PROTO).or_insert(HeaderValue::from_static("https"));
    }
    if headers.append(X_FORWARDED_FOR, peer.text.clone()) {
        join(headers, X_FORWARDED_FOR, b", ");
        if tokens(headers, &X_FORWARDED_FOR).nth(MAX_HOPS).is_some() {
            return Err(Malformed::Loop);
        }
    }
    Ok(())
}

fn is_forwarding(name: &str) -> bool {
    PREFIXES.iter().any(|prefix| starts_like(name, prefix)) || NAMES.iter().any(|known| reads_as(name, known))
}

/// Who sent a prepared request: the nearest hop that is not a trusted proxy.
pub fn client_address(headers: &HeaderMap, peer: &Peer, trusted: &[IpNet]) -> IpAddr {
    let mut hops = tokens(headers, &X_FORWARDED_FOR).rev().skip(1);
    let mut client = peer.address;
    while is_among(client, trusted)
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
    use http::Request;
    use http::header::HOST;

    use super::*;
    use crate::proxy::prepare;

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
            prepare(&mut request, &peer, false, &trusted).unwrap();
            assert_eq!(client_address(request.headers(), &peer, &trusted).to_string(), client, "{forwarded}");
        }
    }
}
