//! What is known of hosts that a route does not name.

use super::urls::{RouteUrls, check_host, fold_host};
use crate::setting::Problems;

#[derive(Clone, Debug, Default)]
pub struct Sites {
    /// The hosts of `other_hosts`.
    others: Vec<String>,
    twins: Vec<Twin>,
}

/// A route's host with `www.` added or taken away, which no route names.
#[derive(Clone, Debug)]
struct Twin {
    name: String,
    route: usize,
    host: String,
}

impl Sites {
    /// Each route comes with whether it is enforced. Only such a route has twins: it sets `Host` to its own, whereas
    /// an observed request keeps a name that the web server could give to another shop.
    pub fn new(others: &[String], routes: &[(&RouteUrls, bool)], problems: &mut Problems) -> Self {
        let others = others.iter().filter_map(|host| problems.check("other_hosts", check_host(host))).collect();
        let is_named = |name: &str| routes.iter().any(|(urls, _)| urls.hosts_or_any().any(|host| host == name));
        let mut twins = Vec::new();
        for (route, (urls, _)) in routes.iter().enumerate().filter(|(_, (_, is_enforced))| *is_enforced) {
            for host in urls.hosts_or_any().filter(|host| !host.is_empty()) {
                let name = host.strip_prefix("www.").map_or_else(|| format!("www.{host}"), Into::into);
                if !is_named(&name) {
                    twins.push(Twin { name, route, host: host.into() });
                }
            }
        }
        Self { others, twins }
    }

    /// This lets a request pass, so the `Host` must be one that every server reads as the listed name.
    pub(super) fn is_other(&self, sent: &str) -> bool {
        let is_port = |(_, port): &(&str, &str)| port.parse::<u16>().is_ok();
        let name = sent.rsplit_once(':').filter(is_port).map_or(sent, |(name, _)| name);
        self.others.iter().any(|other| other.eq_ignore_ascii_case(name))
    }

    /// The routes whose host is the twin of this `Host`, each with that host.
    pub(super) fn twins_of(&self, sent: &str) -> impl Iterator<Item = (usize, &str)> {
        let name = fold_host(sent);
        self.twins.iter().filter(move |twin| twin.name == name).map(|twin| (twin.route, &*twin.host))
    }
}
