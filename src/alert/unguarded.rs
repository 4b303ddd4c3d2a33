//! The addresses that reloads have opened to forgeries.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use http::Request;
use http::header::HOST;
use tokio::time::Instant;

use super::tracker::{AlertKey, Tracker, Violation};
use crate::config::Config;
use crate::config::alerts::Rule;
use crate::event::Name;
use crate::route::guard::Verdict;
use crate::route::{Mode, Route};
use crate::setting::mask;

/// The change may have been meant, so its alert does not stay for ever.
const SHOWN_FOR: Duration = Duration::from_hours(1);

/// Each address with the time of the reload that opened it.
#[derive(Default)]
pub(super) struct UnguardedAddresses(Vec<(GuardedAddress, Instant)>);

/// One address of a route in enforce mode, and how it was guarded.
struct GuardedAddress {
    route: Name,
    host: Option<String>,
    target: String,
    exceptions: Vec<String>,
    checks: SenderChecks,
}

/// What keeps a forgery out of a route.
#[derive(Clone, Copy)]
struct SenderChecks {
    signature: bool,
    sender: bool,
    token: bool,
}

impl UnguardedAddresses {
    pub(super) fn note_reload(&mut self, old: &Config, new: &Config, tracker: &mut Tracker) {
        let enforced = old.routes.iter().filter(|route| route.mode == Mode::Enforce);
        for guarded in enforced.flat_map(|route| GuardedAddress::all(route, old)) {
            if guarded.opening(old).is_none() && guarded.opening(new).is_some() {
                // An alert that is open already has not named this address, so it fires anew.
                tracker.withdraw(&guarded.key());
                self.0.push((guarded, Instant::now()));
            }
        }
    }

    pub(super) fn violations(&mut self, config: &Config, tracker: &mut Tracker) -> Vec<Violation> {
        let old = Vec::from_iter(self.0.extract_if(.., |(_, since)| since.elapsed() > SHOWN_FOR));
        let mut openings = BTreeMap::<AlertKey, Vec<String>>::new();
        self.0.retain(|(guarded, _)| {
            guarded.opening(config).map(|text| openings.entry(guarded.key()).or_default().push(text)).is_some()
        });
        // An alert that has been shown long enough closes with no message, since its address is still open.
        for key in old.iter().map(|(guarded, _)| guarded.key()) {
            if !openings.contains_key(&key) {
                tracker.withdraw(&key);
            }
        }
        let violation = |(key, openings): (_, Vec<String>)| {
            let advice = "If that was not meant, put the old config back.";
            let text = format!("Since a reload, forgeries can reach the app at {}. {advice}", openings.join("; "));
            Violation::new(key, text)
        };
        openings.into_iter().map(violation).collect()
    }
}

impl GuardedAddress {
    fn all(route: &Route, config: &Config) -> impl Iterator<Item = Self> {
        let handler = route.app.handler_on(&config.upstream).map(ToString::to_string);
        route.urls.addresses().chain(handler).map(|target| Self {
            route: route.name.clone(),
            host: route.hosts.first().cloned(),
            target,
            exceptions: route.urls.exceptions().collect(),
            checks: SenderChecks::of(route),
        })
    }

    fn key(&self) -> AlertKey {
        AlertKey::of_route(Rule::AddressUnguarded, &self.route)
    }

    /// The address and what has opened it, if `config` guards it less.
    fn opening(&self, config: &Config) -> Option<String> {
        let host = self.host.as_deref().unwrap_or_default();
        let request = Request::post(&self.target).header(HOST, host).body(()).ok()?;
        let cause = match config.guard.inspect(&request, true).map_or(Verdict::Pass, |inspection| inspection.verdict())
        {
            Verdict::Pass => "no route takes it".into(),
            Verdict::Route(index) => self.weakness(&config.routes[index])?,
            // A request that names several routes is rejected, so the address is not open.
            Verdict::Several(..) => return None,
        };
        Some(format!("{host}{} ({cause})", mask::addresses(&self.target)))
    }

    fn weakness(&self, route: &Route) -> Option<String> {
        let added: Vec<_> = route.urls.exceptions().filter(|it| !self.exceptions.contains(it)).collect();
        Some(match route.hosts.first() {
            _ if route.mode == Mode::Observe => "its route only observes".into(),
            _ if SenderChecks::of(route).are_weaker_than(self.checks) => {
                "its route checks less of who sent a request".into()
            }
            _ if !added.is_empty() => format!("`except` frees {}", mask::addresses(&added.join(" and "))),
            Some(host) if Some(host) != self.host.as_ref() => format!("its route is for the host {host} alone"),
            _ => return None,
        })
    }
}

impl SenderChecks {
    fn of(route: &Route) -> Self {
        Self {
            signature: route.verifier.is_some() || route.ask.is_some(),
            // Only an `allow_from` that admits everyone includes 0.0.0.0.
            sender: !route.allows(Ipv4Addr::UNSPECIFIED.into()),
            token: !route.urls.tokens.is_empty(),
        }
    }

    /// A signature makes up for the loss of either of the others.
    fn are_weaker_than(self, old: Self) -> bool {
        !self.signature && (old.signature || old.sender && !self.sender || old.token && !self.token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Time;

    fn config(keys: &str) -> Config {
        let route = format!("{{name: pay, provider: custom, signature: none, dedupe: off, {keys}}}");
        Config::from_yaml(&format!("{{upstream: 'http://127.0.0.1:1', routes: [{route}]}}"))
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_reload_that_guards_less_fires_and_its_alert_closes_in_silence() {
        for (old, new, fires) in [
            ("path: /a", "path: /b", true),
            ("path: /a, allow_from: [192.0.2.0/24]", "path: /a", true),
            ("path: /a, mode: observe", "path: /b", false),
            ("path: '/ipn.php?gw=first'", "path: '/ipn.php?gw=second'", true),
            ("path: '/?wc-api=pay&token=first'", "path: '/?wc-api=pay&token=second'", false),
            ("path: '/?wc-api=pay&token=first'", "path: '/?wc-api=pay'", true),
            ("path: '/hook.php?token=first'", "path: /hook.php", true),
            ("path: '/?wc-api=pay'", "path: /wc-api/pay", false),
        ] {
            let mut unguarded = UnguardedAddresses::default();
            let mut tracker = Tracker::default();
            let config = config(new);
            unguarded.note_reload(&self::config(old), &config, &mut tracker);
            let mut check = || {
                let violations = unguarded.violations(&config, &mut tracker);
                (tracker.advance(violations, &config.alerts, Time::MIN).len(), tracker.open().count())
            };
            assert_eq!(check(), (fires.into(), fires.into()), "{old} to {new}");
            tokio::time::sleep(SHOWN_FOR * 2).await;
            assert_eq!(check(), (0, 0));
        }
    }
}
