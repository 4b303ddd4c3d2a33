//! Whether a listed event is what the provider would have sent to this route.
//!
//! The list belongs to the account that the API key names. An endpoint can have another API version
//! than the account, and one of Stripe Connect gets other accounts' events.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::event::Origin;
use crate::route::Route;
use crate::store::{Filter, Query, Result, Store};

/// How far back the route's webhooks are searched for one of each secret.
const PAGES: usize = 20;
const PAGE_SIZE: usize = 50;

/// The fields of an event that follow from its endpoint. A field that an event lacks tells nothing.
#[derive(Debug, Default, Deserialize)]
pub struct Rendering {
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

pub struct Endpoints {
    /// The latest webhook of each of the route's secrets, as each endpoint has its own.
    latest: Vec<Rendering>,
    /// A secret has no webhook to go by.
    has_unknown: bool,
}

impl Endpoints {
    pub async fn learn(store: &dyn Store, route: &Route) -> Result<Self> {
        let keys = route.verifier.iter().flat_map(|verifier| verifier.keys());
        let mut unseen: HashSet<_> = keys.map(|key| key.id.fingerprint).collect();
        let filter = Filter { route: Some(route.name.clone()), ..Filter::default() };
        let mut pages = Query { with_requests: true, ..Query::new(filter, PAGE_SIZE) }.pages(store);
        let (mut latest, mut of_former_secret) = (Vec::new(), None);
        for _ in 0..PAGES {
            if unseen.is_empty() {
                break;
            }
            let Some(page) = pages.next().await? else { break };
            for found in page.into_iter().filter(|found| found.event.metadata.origin == Origin::Verified) {
                let rendering =
                    found.request.and_then(|request| serde_json::from_slice::<Rendering>(&request.body).ok());
                let Some(rendering) = rendering.filter(|rendering| rendering.tollhook_test.is_none()) else { continue };
                if found.event.metadata.secret.is_some_and(|mark| unseen.remove(&mark.fingerprint)) {
                    latest.push(rendering);
                } else {
                    of_former_secret.get_or_insert(rendering);
                }
            }
        }
        let latest = if latest.is_empty() { Vec::from_iter(of_former_secret) } else { latest };
        Ok(Self { latest, has_unknown: !unseen.is_empty() })
    }

    /// With no webhook to go by, every event fits. `is_connected` tells that the list is a connected account's.
    pub fn fit(&self, listed: &Rendering, is_connected: bool) -> Fit {
        self.latest.iter().map(|webhook| self.compare(webhook, listed, is_connected)).min().unwrap_or(Fit::Fits)
    }

    fn compare(&self, webhook: &Rendering, listed: &Rendering, is_connected: bool) -> Fit {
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
