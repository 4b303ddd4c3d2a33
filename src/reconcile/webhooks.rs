//! What a route's recent webhooks tell: the request that a recovered event imitates, and whether a listed event is
//! one that the provider would have sent here.
//!
//! The list belongs to the account that the API key names. An endpoint can have another API version
//! than the account, and one of Stripe Connect gets other accounts' events.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::event::{Origin, Request};
use crate::route::Route;
use crate::store::{Filter, Query, Result, Store};

const PAGE_SIZE: usize = 200;
/// How far back the search for any webhook goes.
const MAX_PAGES: usize = 100;
/// How far back the search for one of each secret goes. Every run repeats it while a secret is unused.
const MAX_PAGES_FOR_ENDPOINTS: usize = 5;

/// The fields of an event that follow from its endpoint. A field that an event lacks tells nothing.
#[derive(Debug, Default, Deserialize)]
pub struct EndpointTraits {
    api_version: Option<String>,
    livemode: Option<bool>,
    /// The connected account, which only an event for a Connect endpoint names.
    account: Option<String>,
    tollhook_test: Option<Box<RawValue>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Fits,
    /// The right event, which the app may not be able to read. Says how it differs.
    OtherVersion(String),
    /// No endpoint that has been heard from gets such events, but another may. Says so.
    Uncertain(&'static str),
    /// Not this route's event at all. Says why, and what to do.
    Foreign(&'static str),
}

pub struct RecentWebhooks {
    pub latest: Option<Request>,
    /// From the latest webhook of each of the route's secrets, as each endpoint has its own.
    endpoints: Vec<EndpointTraits>,
    /// A secret has no webhook to go by.
    has_unknown: bool,
}

impl RecentWebhooks {
    /// Only verified webhooks count, since anyone can send to a route that checks no signature.
    pub async fn read(store: &dyn Store, route: &Route) -> Result<Self> {
        let keys = route.verifier.iter().filter(|_| route.lists_events()).flat_map(|verifier| verifier.keys());
        let mut unseen: HashSet<_> = keys.map(|key| key.id.fingerprint).collect();
        let mut pages =
            Query::new(Filter { route: Some(route.name.clone()), ..Filter::default() }, PAGE_SIZE).pages(store);
        let mut latest = None;
        let mut endpoints = Vec::new();
        let mut of_former_secret = None;
        for number in 0..MAX_PAGES {
            let wants_endpoints = number < MAX_PAGES_FOR_ENDPOINTS && !unseen.is_empty();
            if latest.is_some() && !wants_endpoints {
                break;
            }
            let Some(page) = pages.next().await? else { break };
            let events = page.into_iter().map(|found| found.event);
            for event in events.filter(|event| event.metadata.origin == Origin::Verified && event.has_request) {
                let secret = event.metadata.secret.map(|id| id.fingerprint).filter(|secret| unseen.contains(secret));
                let is_wanted = wants_endpoints && (secret.is_some() || of_former_secret.is_none());
                if latest.is_some() && !is_wanted {
                    continue;
                }
                let Some(request) = store.get(event.id).await?.and_then(|found| found.request) else { continue };
                let traits = serde_json::from_slice::<EndpointTraits>(&request.body).ok();
                let traits = traits.filter(|traits| is_wanted && traits.tollhook_test.is_none());
                if traits.is_some() && secret.is_some_and(|secret| unseen.remove(&secret)) {
                    endpoints.extend(traits);
                } else {
                    of_former_secret = of_former_secret.or(traits);
                }
                latest.get_or_insert(request);
            }
        }
        let endpoints = if endpoints.is_empty() { Vec::from_iter(of_former_secret) } else { endpoints };
        Ok(Self { latest, endpoints, has_unknown: !unseen.is_empty() })
    }

    /// With no webhook to go by, every event fits. `is_connected` tells that the list is a connected account's.
    pub fn fit(&self, listed: &EndpointTraits, is_connected: bool) -> Fit {
        self.endpoints.iter().map(|webhook| self.compare(webhook, listed, is_connected)).min().unwrap_or(Fit::Fits)
    }

    fn compare(&self, webhook: &EndpointTraits, listed: &EndpointTraits, is_connected: bool) -> Fit {
        match (webhook.account.is_some(), is_connected || listed.account.is_some()) {
            (true, false) if self.has_unknown => {
                return Fit::Uncertain(
                    "it is the platform's own event, and the webhooks so far are connected accounts'",
                );
            }
            (true, false) => {
                return Fit::Foreign(
                    "it lists the platform's own events, and the route gets connected accounts'; \
                 name one with `headers: {Stripe-Account: acct_…}`",
                );
            }
            // A live Connect endpoint gets test events too.
            (true, true) => {}
            // A shop that has just gone live has only test webhooks, and needs recovery most if no live one comes.
            (false, _) if self.has_unknown && listed.livemode == Some(true) => {}
            (false, _) if webhook.livemode.zip(listed.livemode).is_some_and(|(sent, listed)| sent != listed) => {
                return Fit::Foreign(
                    "it lists events of another mode than the webhooks have; check that api_key is of the same mode",
                );
            }
            (false, _) => {}
        }
        match webhook.api_version.as_ref().zip(listed.api_version.as_ref()).filter(|(sent, listed)| sent != listed) {
            Some((sent, listed)) => {
                Fit::OtherVersion(format!("its api_version is {listed}, and the webhooks have {sent}"))
            }
            None => Fit::Fits,
        }
    }
}
