//! Rules that keep tollhook from talking to itself.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use crate::client::Url;

/// Whether a connection to `url` would arrive at `listener`. A name is looked up only if the ports agree.
pub fn leads_to(url: &Url, listener: SocketAddr) -> bool {
    let arrives = |found: SocketAddr| match found.ip().to_canonical() {
        address if address.is_unspecified() => listener.ip().is_unspecified() || listener.ip().is_loopback(),
        address => address == listener.ip() || covers(listener.ip(), address) && is_own(address),
    };
    url.port() == listener.port() && (url.host(), url.port()).to_socket_addrs().into_iter().flatten().any(arrives)
}

/// Whether the two cannot both be listened on.
pub fn collide(one: SocketAddr, other: SocketAddr) -> bool {
    let share_a_host = one.ip() == other.ip() || covers(one.ip(), other.ip()) || covers(other.ip(), one.ip());
    one.port() == other.port() && one.port() != 0 && share_a_host
}

/// `::` takes IPv4 too.
fn covers(wildcard: IpAddr, address: IpAddr) -> bool {
    wildcard.is_unspecified() && (wildcard.is_ipv6() || address.is_ipv4())
}

fn is_own(address: IpAddr) -> bool {
    address.is_loopback() || if_addrs::get_if_addrs().unwrap_or_default().iter().any(|own| own.ip() == address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_leads_to_a_listener_under_any_name_for_this_host() {
        for (url, listener, leads) in [
            ("http://127.0.0.1:8480", "0.0.0.0:8480", true),
            ("http://127.0.0.2:8480", "0.0.0.0:8480", true),
            ("http://LocalHost:8480", "127.0.0.1:8480", true),
            ("http://0.0.0.0:8480", "127.0.0.1:8480", true),
            ("http://127.0.0.1", "[::]:80", true),
            ("http://[::1]:8480", "0.0.0.0:8480", false),
            ("http://127.0.0.1:8080", "0.0.0.0:8480", false),
            ("http://127.0.0.2:8480", "127.0.0.1:8480", false),
            ("http://198.51.100.7:8480", "0.0.0.0:8480", false),
        ] {
            assert_eq!(leads_to(&url.parse().unwrap(), listener.parse().unwrap()), leads, "{url} and {listener}");
        }
    }
}
