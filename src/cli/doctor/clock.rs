//! tollhook's clock agrees with the others that it meets. No time server is asked.

use std::time::Duration;

use futures_util::future::join_all;
use http::Method;

use super::report::Finding;
use super::request::send;
use super::setup::Setup;
use crate::client::{AGENT, Client, Url, spelled_request};
use crate::clock::JumpKind;
use crate::setting::Period;

/// More than a slow answer and the rounding of an HTTP date explain.
const NOTABLE: Duration = Duration::from_secs(30);
const FIX: &str = "Turn on time synchronisation on each host: `timedatectl set-ntp true`.";

pub async fn check(setup: &Setup) -> Vec<Finding> {
    let status = setup.status.as_ref().ok();
    let own_offset = status.map_or(0, |status| status.now.millis() - setup.status_read.millis());
    let verifiers = setup.config.routes.iter().flat_map(|route| &route.verifier);
    let tolerance = verifiers.filter(|it| it.scheme.is_timed()).map(|it| it.tolerance).min();

    let clocks = other_clocks(setup).await;
    let mut findings = Vec::new();
    for (name, offset) in &clocks {
        let gap = Duration::from_secs(offset.abs_diff(own_offset) / 1000);
        let side = if own_offset > *offset { "ahead of" } else { "behind" };
        let text = format!("tollhook's clock is {} {side} that of {name}", Period(gap));
        if tolerance.is_some_and(|tolerance| gap > tolerance) {
            findings.push(Finding::fault(format!("{text}, so signatures are refused as out of date"), FIX));
        } else if gap > NOTABLE {
            findings.push(Finding::warning(text, FIX));
        }
    }
    let mut delays = status.iter().flat_map(|status| &status.store.expiry_delays);
    if let Some(jump) = delays.rfind(|it| matches!(it.reason, JumpKind::ClockForward | JumpKind::ClockBack)) {
        findings.push(Finding::warning(format!("the clock has jumped, to {:.0}", jump.to.timestamp()), FIX));
    }
    if clocks.is_empty() {
        findings.push(Finding::skipped("no server told its time"));
    }
    let names: Vec<_> = clocks.into_iter().map(|(name, _)| name).collect();
    Finding::or_ok(findings, format!("it agrees with {}", names.join(" and ")))
}

/// Each one's name, and by how many milliseconds it is ahead of this host's.
async fn other_clocks(setup: &Setup) -> Vec<(String, i64)> {
    let mut public: Vec<&Url> = setup.routes.iter().flat_map(|route| &route.public).collect();
    public.sort_by_key(|url| url.origin());
    public.dedup_by_key(|url| url.origin());
    let ask = async |url: &Url| {
        // No route is at this path, and `/` may be one.
        let target = http::Uri::from_static("/robots.txt");
        let request = spelled_request(Method::GET, target, [("User-Agent", AGENT)], Default::default());
        Some((url.origin(), send(&Client::trusting(url, &setup.config.trust), request).await.ok()?.clock_offset()?))
    };
    let (pages, database, public) =
        tokio::join!(setup.pages(), setup.database(), join_all(public.into_iter().map(ask)));
    let apps = pages.iter().filter_map(|page| Some((page.server.origin(), page.answer.as_ref().ok()?.clock_offset()?)));
    let database = database.and_then(|it| Some(("PostgreSQL".into(), it.as_ref().ok()?.clock_offset)));
    let mut clocks: Vec<_> = apps.chain(public.into_iter().flatten()).chain(database).collect();
    clocks.sort();
    clocks.dedup_by_key(|(name, _)| name.clone());
    clocks
}
