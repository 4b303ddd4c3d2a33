//! A store under test, and short ways to fill and read it.

use std::ops::Deref;
use std::sync::Arc;

use tempfile::TempDir;
use tollhook::event::*;
use tollhook::store::*;
use tollhook::{Files, Problems};

use crate::support::PATIENCE;

pub const ROUTE: &str = "ppay";

/// Seconds into the test's own time.
pub fn at(seconds: i64) -> Time {
    Time::from_seconds(1_700_000_000 + seconds)
}

pub fn lane(route: &str, destination: &str) -> Lane {
    Lane { route: route.into(), destination: destination.into() }
}

pub fn declared(name: &str, address: &str, renamed_from: Option<&str>) -> DeclaredRoute {
    DeclaredRoute { name: name.into(), address: address.into(), renamed_from: renamed_from.map(Into::into) }
}

pub fn note(action: Action, seconds: i64) -> Note {
    Note { at: at(seconds), action, who: "nok".into(), reason: "order 5012".into() }
}

pub fn retry(seconds: i64) -> Next {
    Next::Retry { due: at(seconds), spends_step: true, earliest: Some(at(0)) }
}

pub fn claim(order: Order, max: usize, seconds: i64) -> Claim {
    Claim { lane: lane(ROUTE, APP), order, max, max_bytes: 4 << 20, now: at(seconds), mode: ClaimMode::OldestFirst }
}

pub fn keys(leases: &[Lease]) -> Vec<&str> {
    leases.iter().map(|lease| lease.metadata.keys[0].as_str()).collect()
}

pub fn settlement(lease: &Lease, next: Next, seconds: i64) -> Settlement {
    let attempt = Attempt {
        number: lease.delivery.attempts_made + 1,
        started: lease.delivery.changed,
        duration_ms: 7,
        outcome: if next == Next::Delivered { Outcome::Success } else { Outcome::Failure },
        status: Some(200),
        detail: String::new(),
        excerpt: "Dear Somchai\0".into(),
    };
    Settlement { lease: lease.id.clone(), attempt: Some(attempt), next, now: at(seconds), answered: None }
}

#[derive(Clone)]
pub struct EventBuilder(pub NewEvent);

/// Received and due at 0, for the app.
pub fn event(key: &str) -> EventBuilder {
    let metadata = Metadata { received: at(0), keys: vec![key.into()], ..Metadata::default() };
    let deliveries = vec![Delivery::pending(APP.into(), at(0), at(0))];
    EventBuilder(NewEvent { route: ROUTE.into(), metadata, request: None, deliveries, label: "try 2".into() })
        .body(format!("body of {key}"))
}

impl EventBuilder {
    pub fn with(mut self, change: impl FnOnce(&mut NewEvent)) -> Self {
        change(&mut self.0);
        self
    }

    pub fn body(self, body: impl Into<bytes::Bytes>) -> Self {
        let (body, headers) = (body.into(), [("X-PPay-Attempt", "1")].into_iter().collect());
        self.with(|event| {
            event.metadata.body_size = body.len() as u64;
            event.request = Some(Request {
                method: "POST".into(),
                path: Some("/a".into()),
                answer: None,
                query: Some("a=1".into()),
                headers,
                body,
            });
        })
    }

    pub fn route(self, route: &str) -> Self {
        self.with(|event| event.route = route.into())
    }

    pub fn keys(self, keys: &[&str]) -> Self {
        self.with(|event| event.metadata.keys = keys.iter().map(ToString::to_string).collect())
    }

    pub fn alias(self, alias: &str) -> Self {
        self.with(|event| event.metadata.alias = Some(alias.into()))
    }

    /// With its reference, and when it happened.
    pub fn about(self, reference: &str, created: i64) -> Self {
        self.with(|event| {
            (event.metadata.reference, event.metadata.created) = (Some(reference.into()), Some(at(created)))
        })
    }

    pub fn received(self, seconds: i64) -> Self {
        self.with(|event| {
            event.metadata.received = at(seconds);
            event.deliveries = vec![Delivery::pending(APP.into(), at(seconds), at(seconds))];
        })
    }

    pub fn due(self, seconds: i64) -> Self {
        self.with(|event| event.deliveries[0].due = at(seconds))
    }

    pub fn only(self, delivery: Delivery) -> Self {
        self.with(|event| event.deliveries = vec![delivery])
    }

    pub fn dead(self) -> Self {
        self.only(Delivery::dead(APP.into(), at(0), Cause::Exhausted))
    }

    pub fn skipped(self) -> Self {
        self.only(Delivery::skipped(APP.into(), at(0), Cause::Filtered))
    }

    pub fn copied_to(self, destination: &str) -> Self {
        self.with(|event| event.deliveries.push(Delivery::pending(destination.into(), at(0), at(0))))
    }

    pub fn recovered(self) -> Self {
        self.with(|event| event.metadata.origin = Origin::Recovered)
    }

    pub fn observed(self) -> Self {
        self.with(|event| {
            (event.metadata.origin, event.request, event.deliveries) = (Origin::Observed, None, Vec::new())
        })
    }
}

pub struct TestStore {
    pub store: Arc<dyn Store>,
    settings: Settings,
    _directory: Arc<TempDir>,
}

impl Deref for TestStore {
    type Target = dyn Store;

    fn deref(&self) -> &Self::Target {
        &*self.store
    }
}

impl TestStore {
    pub fn embedded() -> Self {
        Self::with_settings(TempDir::new().unwrap(), "{}")
    }

    pub fn postgres(url: &str) -> Self {
        let directory = TempDir::new().unwrap();
        std::fs::write(directory.path().join("url"), url).unwrap();
        Self::with_settings(directory, "postgres: {file: url}")
    }

    fn with_settings(directory: TempDir, yaml: &str) -> Self {
        let settings = tollhook::yaml::from_str::<StoreSettings>(yaml);
        let mut problems = Problems::default();
        let settings = settings.unwrap().build(&Files::beside(&directory.path().join("tollhook.yaml")), &mut problems);
        assert_eq!(problems.into_vec(), []);
        Self { store: open(&settings, usual_routes()), settings, _directory: directory.into() }
    }

    pub async fn ready(self) -> Self {
        self.opened().await.unwrap();
        self
    }

    /// Another replica, where the store allows one.
    pub async fn peer(&self) -> Self {
        let store = if self.is_shared() { open(&self.settings, usual_routes()) } else { self.store.clone() };
        Self { store, settings: self.settings.clone(), _directory: self._directory.clone() }.ready().await
    }

    pub async fn reopen(&mut self) {
        self.reopen_with(usual_routes()).await.unwrap();
    }

    pub async fn reopen_with(&mut self, routes: Vec<DeclaredRoute>) -> Result<()> {
        self.close().await;
        self.store = open(&self.settings, routes);
        self.opened().await
    }

    /// The event must be new.
    pub async fn add(&self, draft: EventBuilder) -> EventId {
        match self.offer(draft).await {
            Admission::New(id) => id,
            duplicate => panic!("{duplicate:?}"),
        }
    }

    pub async fn offer(&self, draft: EventBuilder) -> Admission {
        self.admit(draft.0).await.unwrap()
    }

    pub async fn offer_all(&self, drafts: impl IntoIterator<Item = EventBuilder>) -> Vec<Admission> {
        let mut drafts = drafts.into_iter().peekable();
        let mut admissions = Vec::new();
        while drafts.peek().is_some() {
            let some = drafts.by_ref().take(500).map(|draft| self.offer(draft));
            admissions.extend(futures_util::future::join_all(some).await);
        }
        admissions
    }

    /// Claims again for as long as the store says that more is due, as a scheduler does.
    pub async fn lease(&self, mut claim: Claim) -> Vec<Lease> {
        let mut leases = Vec::new();
        let claiming = async {
            loop {
                let claimed = self.claim(claim.clone()).await.unwrap();
                claim.max = claim.max.checked_sub(claimed.leases.len()).expect("no more than was asked for");
                leases.extend(claimed.leases);
                if claim.max == 0 || claimed.next_due.is_none_or(|due| due > claim.now) {
                    break;
                }
            }
        };
        tokio::time::timeout(PATIENCE, claiming).await.expect("a claim that gives nothing must not stay due");
        leases
    }

    /// All that the serial order lets go.
    pub async fn take(&self, seconds: i64) -> Vec<Lease> {
        self.lease(claim(Order::Serial, 1000, seconds)).await
    }

    pub async fn end(&self, lease: &Lease, next: Next, seconds: i64) {
        assert_eq!(self.settle(settlement(lease, next, seconds)).await.unwrap(), Settled::Recorded);
    }

    pub async fn event(&self, id: EventId) -> Event {
        self.get(id).await.unwrap().expect("the event is there").event
    }

    pub async fn state(&self, id: EventId) -> (State, Option<Cause>) {
        let delivery = self.event(id).await.progress.deliveries.remove(0);
        (delivery.state, delivery.cause)
    }

    /// Through all pages.
    pub async fn all(&self, mut query: Query) -> Vec<StoredEvent> {
        let mut found = Vec::new();
        loop {
            let page = self.find(query.clone()).await.unwrap();
            assert!(page.events.len() <= query.limit);
            found.extend(page.events);
            if page.next.is_none() {
                return found;
            }
            assert_ne!(std::mem::replace(&mut query.cursor, page.next), page.next);
        }
    }

    /// The first keys of the events that match, oldest first.
    pub async fn matching(&self, filter: Filter) -> Vec<String> {
        let found = self.all(Query { oldest_first: true, ..Query::new(filter, 100) }).await;
        found.into_iter().map(|mut found| found.event.metadata.keys.remove(0)).collect()
    }

    pub async fn counts(&self, lane: &Lane) -> Vec<(State, u64)> {
        let lane = self.overview().await.unwrap().lanes.remove(lane).unwrap_or_default();
        lane.counts.into_iter().filter(|&(_, count)| count > 0).collect()
    }

    /// Asserts that `change` notifies the route's own lane.
    pub async fn notifies<T>(&self, route: &str, change: impl Future<Output = T>) -> T {
        let waker = self.changed(&lane(route, APP));
        while tokio::time::timeout(std::time::Duration::from_millis(30), waker.notified()).await.is_ok() {}
        let result = change.await;
        tokio::time::timeout(PATIENCE, waker.notified()).await.expect("the lane is notified");
        result
    }
}

fn usual_routes() -> Vec<DeclaredRoute> {
    vec![declared(ROUTE, "/ppay", None), declared("stripe", "/stripe", None)]
}
