//! The rules that span several keys.

use std::collections::HashSet;

use http::Uri;

use super::{Config, listeners};
use crate::client::Url;
use crate::route::Route;
use crate::route::guard::Verdict;
use crate::setting::Problems;

pub fn check(config: &Config, problems: &mut Problems) {
    if config.upstream.target() != "/" {
        problems.add("upstream", format_args!("requests keep their own path; write {}", config.upstream.origin()));
    }
    if config.page_timeout.is_zero() {
        problems.add("page_timeout", "no page could be served in no time; write 10m, for instance");
    }
    check_listeners(config, problems);
    check_routes(config, problems);
    if let Verdict::Route(index) = config.guard.verdict_on(Uri::from_static("/")) {
        let warning = "this route takes the home page too; if the app has one, add `except: [{method: GET}]`";
        problems.warn(&format!("routes.{index}"), warning);
    }
    if config.routes.is_empty() {
        problems.warn("routes", "there is no route, so webhooks reach the app unchecked like any other traffic");
    } else if config.alerts.to.is_empty() {
        // A heartbeat alone tells of tollhook's death, but of no lost event.
        problems.warn("alerts", "nobody is told when an event cannot be delivered; add a channel under `alerts.to`");
    }
}

pub fn check_listeners(config: &Config, problems: &mut Problems) {
    let mut check = |key: &str, url: Option<&Url>| {
        for (name, listener) in [("listen", config.listen), ("admin.listen", config.admin.listen)] {
            if url.is_some_and(|url| listeners::leads_to(url, listener)) {
                problems.add(key, format_args!("this is tollhook's own `{name}`; give the app's address"));
            }
        }
    };
    check("upstream", Some(&config.upstream));
    for (index, route) in config.routes.iter().enumerate() {
        check(&format!("routes.{index}.delivery.url"), route.app.server.as_ref());
        for (place, copy) in route.copies.iter().enumerate() {
            check(&format!("routes.{index}.copies.{place}.url"), copy.server.as_ref());
        }
    }
    if listeners::collide(config.listen, config.admin.listen) {
        problems.add("listen", "`admin.listen` has this port too; give each its own");
    }
}

/// A name or a path that is empty has been reported as malformed.
fn check_routes(config: &Config, problems: &mut Problems) {
    let mut names = HashSet::new();
    let mut addresses = HashSet::new();
    let mut former_names = HashSet::new();
    for (index, route) in config.routes.iter().enumerate() {
        problems.within(format!("routes.{index}"), |problems| {
            if !route.name.is_empty() && !names.insert(&route.name) {
                problems.add("name", format_args!("an earlier route is named `{}` too; give each its own", route.name));
            }
            if !route.path.is_empty() && !route.urls.hosts_or_any().all(|host| addresses.insert((host, &route.path))) {
                problems.add("path", "an earlier route has this path too; change one, or give each its own `host`");
            }
            check_orders(route, problems);
            match &route.renamed_from {
                Some(former) if *former == route.name => problems.add("renamed_from", "write the name it had before"),
                Some(former) if !former_names.insert(former) => {
                    problems.add("renamed_from", format_args!("only one route can take over from `{former}`"));
                }
                _ => {}
            }
        });
    }
}

fn check_orders(route: &Route, problems: &mut Problems) {
    let Some(orders) = &route.orders else { return };
    let gap = if route.pays.is_none() {
        "none of its events is known to pay an order; set `pays`"
    } else if !orders.reads_ids() {
        "its events are not known to name an order; set `orders.id`"
    } else {
        return;
    };
    problems.warn("", format_args!("`orders` cannot cover route {}: {gap}, or write `orders: none` on it", route.name));
}
