//! The lines that make the app's web server see each visitor's address and scheme, and not tollhook's.

use std::io;
use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net};

use crate::client::Client;
use crate::config::Config;

/// Lines for one place in one server's configuration.
#[derive(Debug, serde::Serialize)]
pub struct ServerLines {
    /// `Apache`, `nginx` or `Tomcat`.
    pub server: &'static str,
    /// Where they go, such as "in the http block".
    pub place: &'static str,
    /// Each line ends in a line feed.
    pub lines: String,
}

/// The lines trust the address that tollhook connects from, and the proxies before it. The app need not be running;
/// this fails only if `upstream` has no address, or no route leads to it.
pub async fn real_address_lines(config: &Config) -> io::Result<Vec<ServerLines>> {
    let sources = Client::for_app(&config.upstream, &config.trust).source_addresses().await?;
    let mut proxies = Vec::new();
    for proxy in sources.into_iter().map(IpNet::from).chain(config.trusted_proxies.iter().map(IpNet::trunc)) {
        if !proxies.contains(&proxy) {
            proxies.push(proxy);
        }
    }
    let lines = |server, place, lines| ServerLines { server, place, lines };
    Ok(vec![
        lines("Apache", "outside any VirtualHost, with mod_remoteip and mod_setenvif", apache(&proxies)),
        lines("nginx", "in the http block", nginx(&proxies)),
        lines("nginx", "beside each fastcgi_pass, after its include", NGINX_FASTCGI.into()),
        lines("Tomcat", "in the Host of conf/server.xml", tomcat(&proxies)),
    ])
}

/// `RemoteIPTrustedProxy` would refuse a visitor with a private address.
fn apache(proxies: &[IpNet]) -> String {
    let proxies = proxies.iter().map(written).collect::<Vec<_>>().join(" ");
    format!(
        "RemoteIPHeader X-Forwarded-For\n\
         RemoteIPInternalProxy {proxies}\n\
         SetEnvIf X-Forwarded-Proto ^https$ HTTPS=on\n"
    )
}

/// nginx's own redirects, as from `/cart` to `/cart/`, would name the port and scheme of its side of tollhook.
fn nginx(proxies: &[IpNet]) -> String {
    let proxies: String = proxies.iter().map(|proxy| format!("set_real_ip_from {};\n", written(proxy))).collect();
    proxies
        + "real_ip_header X-Forwarded-For;\n\
           real_ip_recursive on;\n\
           absolute_redirect off;\n\
           map $http_x_forwarded_proto $visitor_scheme { https https; default $scheme; }\n\
           map $visitor_scheme $visitor_https { https on; }\n\
           map $visitor_scheme $visitor_port { https 443; default 80; }\n"
}

/// Of two parameters with one name, PHP takes the later.
const NGINX_FASTCGI: &str = "fastcgi_param HTTPS $visitor_https if_not_empty;\n\
                             fastcgi_param REQUEST_SCHEME $visitor_scheme;\n\
                             fastcgi_param SERVER_PORT $visitor_port;\n";

/// Tomcat takes a regular expression. The addresses of an IPv6 range have too many spellings for one.
fn tomcat(proxies: &[IpNet]) -> String {
    let left_out = proxies.iter().filter(|proxy| expression(proxy).is_none());
    let notes: String = left_out.map(|range| format!("<!-- Add the address of each proxy in {range}. -->\n")).collect();
    let proxies = proxies.iter().filter_map(expression).collect::<Vec<_>>().join("|");
    format!(
        "{notes}<Valve className=\"org.apache.catalina.valves.RemoteIpValve\"\n       \
         protocolHeader=\"X-Forwarded-Proto\" internalProxies=\"{proxies}\"/>\n"
    )
}

fn written(network: &IpNet) -> String {
    only_address(network).map_or_else(|| network.to_string(), |address| address.to_string())
}

fn only_address(network: &IpNet) -> Option<IpAddr> {
    (network.prefix_len() == network.max_prefix_len()).then(|| network.addr())
}

fn expression(network: &IpNet) -> Option<String> {
    match network {
        IpNet::V4(network) => Some(ipv4_expression(network)),
        // Java spells a peer's address with all its zeros, and proxies write the short form.
        IpNet::V6(range) => only_address(network).map(|short| {
            let long = range.addr().segments().map(|group| format!("{group:x}")).join(":");
            format!("{long}|{short}")
        }),
    }
}

fn ipv4_expression(network: &Ipv4Net) -> String {
    let octets = network.network().octets().into_iter().zip(network.broadcast().octets()).map(|range| match range {
        (0, 255) => r"\d+".into(),
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("({})", (first..=last).map(|it| it.to_string()).collect::<Vec<_>>().join("|")),
    });
    octets.collect::<Vec<_>>().join(r"\.")
}
