//! The app cannot be reached round tollhook, at another of this host's addresses.

use std::net::{IpAddr, SocketAddr};

use futures_util::future::join_all;

use super::report::Finding;
use super::request::connect;
use super::setup::Setup;
use super::step;
use crate::client::{Url, resolve};

pub async fn check(setup: &Setup) -> Vec<Finding> {
    let interfaces = match if_addrs::get_if_addrs() {
        Ok(interfaces) => interfaces,
        Err(error) => return vec![Finding::skipped(format!("this host's addresses cannot be listed: {error}"))],
    };
    let others = interfaces.iter().filter(|it| !it.is_loopback() && !it.is_link_local());
    let others: Vec<_> = others.map(if_addrs::Interface::ip).collect();
    let mut servers = vec![&setup.config.upstream];
    for server in setup.config.routes.iter().filter_map(|route| route.app.server.as_ref()) {
        if servers.iter().all(|known| known.origin() != server.origin()) {
            servers.push(server);
        }
    }
    join_all(servers.into_iter().map(|server| check_server(server, &others, setup.config.listen))).await
}

async fn check_server(server: &Url, others: &[IpAddr], listen: SocketAddr) -> Finding {
    let is_own = |ip: &IpAddr| ip.is_loopback() || ip.is_unspecified() || others.contains(ip);
    if !step(resolve(server.host())).await.is_ok_and(|found| found.iter().any(is_own)) {
        return Finding::skipped(format!("{} is not on this host; let only tollhook reach it", server.origin()));
    }
    let port = server.port();
    // tollhook may have the same port on the public address.
    let addresses = others.iter().map(|&ip| SocketAddr::new(ip, port)).filter(|&address| address != listen);
    let tried = join_all(addresses.map(async |address| connect(address).await.map(|()| address.to_string()))).await;
    let open: Vec<_> = tried.into_iter().flatten().collect();
    if open.is_empty() {
        return Finding::ok(format!("port {port} is closed on this host's other addresses"));
    }
    Finding::fault(
        format!("the app's port is open at {}, where a forged webhook would not meet tollhook", open.join(" and ")),
        format!(
            "Let the app listen on 127.0.0.1:{port} only. If a firewall closes the port to others, use --skip port."
        ),
    )
}
