//! Addresses as people type them.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use ipnet::IpNet;
use schemars::JsonSchema;

/// An address and a port to listen on, such as `0.0.0.0:8480` or `[::1]:9480`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct Listen(pub SocketAddr);

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let on = |host: Ipv4Addr, port: &str| Some((host, port.parse().ok()?).into());
        let address = match text.to_lowercase().split_once(':') {
            Some(("localhost", port)) => on(Ipv4Addr::LOCALHOST, port),
            Some(("", port)) => on(Ipv4Addr::UNSPECIFIED, port),
            _ => text.parse().ok(),
        };
        address.map(Self).ok_or_else(|| {
            let port = text.rsplit(':').next().and_then(|port| port.parse().ok()).unwrap_or(8480_u16);
            format!("write an IP address and a port: 127.0.0.1:{port} for this host alone, 0.0.0.0:{port} for everyone")
        })
    }
}

super::deserialize_from_text!(Listen);

/// A range of addresses such as `10.0.0.0/8`, or one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct Network(pub IpNet);

impl FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(|address| address.to_canonical().into()));
        range.map(Self).map_err(|_| format!("`{text}` is not an IP address or a range such as 10.0.0.0/8"))
    }
}

super::deserialize_from_text!(Network);
