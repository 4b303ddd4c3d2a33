//! What happened on one day, and which orders still wait for their webhook or are not paid.

mod unpaid;

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::schedule::failing_since_name;
use super::{FindingVerdict, JobList, ReconcileError, ReconcileFinding, ReconcileLine, Reconciler, Result, RunOptions};
use crate::alert::in_a_message;
use crate::config::Config;
use crate::event::{APP, Cause, Check, Event, EventId, Name, OrderStatus, Origin, State, Time};
use crate::history::History;
use crate::route::{Route, bounded};
use crate::store::json::read;
use crate::store::{Filter, Query, StoredEvent};
use unpaid::{UnpaidOrders, open_jobs_query};

const OVERDUE_IN_A_MESSAGE: usize = 10;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Report {
    #[schema(value_type = String, format = Date)]
    pub date: Date,
    pub time_zone: String,
    pub routes: Vec<RouteDay>,
    /// As they stand now, whatever the date.
    pub overdue: Vec<Overdue>,
    /// Orders that are not paid yet, and are still within their time.
    #[serde(default)]
    pub checking: Vec<Overdue>,
    pub remarks: Vec<String>,
    /// Set when some job could not be looked up.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RouteDay {
    pub route: String,
    /// New events that the provider sent.
    pub received: u64,
    /// Duplicates of events that had come before.
    pub absorbed: u64,
    pub refused: u64,
    /// Events that reached the app.
    pub delivered: u64,
    /// Events that became dead letters, and still are.
    pub dead: u64,
    /// Events that were fetched from the provider's API.
    pub recovered: u64,
    /// Only on a route with `orders`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub orders: Option<OrderCounts>,
}

/// Paying events, by how their orders stand now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OrderCounts {
    pub checking: u64,
    pub paid: u64,
    pub not_paid: u64,
    /// They name no order, or their check was given up.
    pub unchecked: u64,
}

/// An order whose payment or job has not reached the app, or has not made it paid.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Overdue {
    pub route: String,
    pub reference: Option<String>,
    /// The shop's id of the order, on a route with `orders`.
    pub order_id: Option<String>,
    /// The state that was found in the shop, or words in its place.
    pub order_state: Option<String>,
    /// Null for a provider that has no jobs.
    pub job_id: Option<String>,
    /// The job's state at the provider if that is known, or else the type of the paying event.
    pub status: Option<String>,
    pub standing: OverdueState,
    pub event: Option<EventId>,
    /// Why its state is not known, or not fresh.
    pub error: Option<String>,
}

/// What tollhook has for an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = Standing)]
pub enum OverdueState {
    NoWebhook,
    /// A recovered event that waits for a person.
    Held,
    Dead,
    /// An event in the queue.
    Waiting,
    /// The app has taken the event, and the order is being checked.
    Checking,
    /// The app has taken the event, and the order is not paid.
    NotPaid,
}

impl OrderCounts {
    pub const NAMES: [&str; 4] = ["checking", "paid", "not_paid", "unchecked"];

    pub fn counts(self) -> [u64; 4] {
        [self.checking, self.paid, self.not_paid, self.unchecked]
    }

    fn count(&mut self, status: OrderStatus) {
        match status {
            OrderStatus::Checking => self.checking += 1,
            OrderStatus::Paid => self.paid += 1,
            OrderStatus::NotPaid => self.not_paid += 1,
            OrderStatus::Unchecked => self.unchecked += 1,
            OrderStatus::PaidTwice => {}
        }
    }
}

impl RouteDay {
    pub const COUNTS: [&str; 6] = ["received", "absorbed", "refused", "delivered", "dead", "recovered"];

    pub fn counts(&self) -> [u64; 6] {
        [self.received, self.absorbed, self.refused, self.delivered, self.dead, self.recovered]
    }

    fn count(&mut self, event: &Event, day: &Range<Time>) {
        if day.contains(&event.metadata.received) {
            *if event.metadata.origin == Origin::Recovered { &mut self.recovered } else { &mut self.received } += 1;
            if let Some(status) = event.progress.check().and_then(Check::status) {
                self.orders.get_or_insert_default().count(status);
            }
        }
        let changed = || event.progress.deliveries.iter().filter(|delivery| day.contains(&delivery.changed));
        self.delivered += u64::from(changed().any(|it| it.state == State::Delivered && &*it.destination == APP));
        self.dead += u64::from(changed().any(|delivery| delivery.state == State::Dead));
    }
}

impl Report {
    /// For the alert channels.
    pub(super) fn message(&self) -> String {
        let mut text = String::new();
        for day in &self.routes {
            let orders = day.orders.into_iter().flat_map(OrderCounts::counts).zip(OrderCounts::NAMES);
            let counts = day.counts().into_iter().zip(RouteDay::COUNTS).chain(orders);
            let counts = Vec::from_iter(counts.map(|(count, name)| format!("{count} {}", name.replace('_', " "))));
            let _ = writeln!(text, "{}: {}", day.route, counts.join(", "));
        }
        for remark in &self.remarks {
            let _ = writeln!(text, "Note: {remark}");
        }
        let _ = write!(text, "Overdue orders: {}", self.overdue.len());
        for order in self.overdue.iter().take(OVERDUE_IN_A_MESSAGE) {
            let [name, status] = [order.name(), order.status.as_deref().unwrap_or("unknown")].map(in_a_message);
            let _ = write!(text, "\n{name}: {status} at {}, {}", order.route, order.standing);
            if let Some(state) = &order.order_state {
                let _ = write!(text, "; the shop says: {}", in_a_message(state));
            }
        }
        text
    }
}

impl Reconciler {
    /// With `jobs`, a list and perhaps its route, the overdue orders are those of the list, looked up afresh.
    pub async fn report(self: &Arc<Self>, date: Date, jobs: Option<(JobList, Option<String>)>) -> Result<Report> {
        let config = self.live.current();
        let time_zone = config.time_zone.iana_name().unwrap_or("UTC").into();
        let mut report = Report {
            date,
            time_zone,
            routes: Vec::new(),
            overdue: Vec::new(),
            checking: Vec::new(),
            remarks: Vec::new(),
            error: None,
        };
        let start = |date: Date| config.time_zone.to_timestamp(date.into()).map_or(Time::MAX, Time::from);
        let day = start(date)..date.tomorrow().map_or(Time::MAX, start);
        self.count_day(&config, &day, &mut report).await?;
        self.add_failures(&config, &mut report).await?;
        let job_routes = config.routes.iter().filter(|route| route.reconciles_jobs());
        match jobs {
            Some((list, name)) => {
                let mut candidates = job_routes.filter(|route| name.as_deref().is_none_or(|name| name == &*route.name));
                let (Some(route), None) = (candidates.next(), candidates.next()) else {
                    return Err(ReconcileError::WhichRoute);
                };
                self.add_listed(route, list, &mut report).await?;
            }
            None => {
                for route in job_routes {
                    self.add_undelivered(route, None, &mut report).await?;
                    self.add_expected(route, &mut report).await?;
                }
                for route in &config.routes {
                    let mut unpaid = UnpaidOrders::new(self, route);
                    unpaid.add_paying_events().await?;
                    unpaid.add_finished_jobs(&day).await?;
                    unpaid.add_to(&mut report);
                }
            }
        }
        report.overdue.sort_by(|a, b| (&a.route, &a.reference, &a.job_id).cmp(&(&b.route, &b.reference, &b.job_id)));
        Ok(report)
    }

    /// The events themselves are counted, since a kill loses the history's last minutes.
    async fn count_day(&self, config: &Config, day: &Range<Time>, report: &mut Report) -> Result<()> {
        let now = Time::now();
        let empty = |route: &Route| RouteDay { orders: route.orders.is_some().then(<_>::default), ..<_>::default() };
        let mut days: BTreeMap<Name, RouteDay> =
            config.routes.iter().map(|route| (route.name.clone(), empty(route))).collect();
        let filter = Filter { changed_since: Some(day.start), until: Some(day.end), ..Filter::default() };
        self.scan(Query::new(filter, 1000), |StoredEvent { event, .. }| {
            days.entry(event.route.clone()).or_default().count(&event, day)
        })
        .await?;

        let catalog = self.store.overview().await?.catalog;
        for (name, counts) in self.history.totals(day.start, day.end).await? {
            let name =
                catalog.number(&name).and_then(|number| catalog.route(number)).map_or(name, |route| route.name.clone());
            let has_expired = config.route(&name).is_some_and(|route| day.start < now - route.keep);
            let counted = days.entry(name).or_default();
            counted.absorbed += counts.duplicate;
            counted.refused += counts.refused;
            if has_expired {
                counted.received = counted.received.max(counts.accepted);
                counted.delivered = counted.delivered.max(counts.delivered);
                counted.recovered = counted.recovered.max(counts.recovered);
            }
        }
        if day.start < now - History::KEPT {
            report.remarks.push("counts are kept for 40 days, so those of this day are not complete".into());
        }
        report.routes = days.into_iter().map(|(route, day)| RouteDay { route: route.to_string(), ..day }).collect();
        Ok(())
    }

    /// While reconciliation fails, overdue orders go unseen, so an empty list would mislead.
    async fn add_failures(&self, config: &Config, report: &mut Report) -> Result<()> {
        let catalog = self.store.overview().await?.catalog;
        for route in config.routes.iter().filter(|route| route.reconcile.is_some()) {
            let Some(number) = catalog.number(&route.name) else { continue };
            if let Some(since) = read::<Option<Time>>(&*self.store, &failing_since_name(number)).await? {
                let since = config.time_zone.to_datetime(since.timestamp()).strftime("%F %R");
                let name = &route.name;
                report.remarks.push(format!("recovery of {name} has failed since {since}, so more may be missing"));
            }
        }
        Ok(())
    }

    async fn add_listed(self: &Arc<Self>, route: &Route, list: JobList, report: &mut Report) -> Result<()> {
        self.add_undelivered(route, Some(list.jobs.iter().map(|job| &*job.id).collect()), report).await?;
        if route.orders.is_some() {
            let mut unpaid = UnpaidOrders::new(self, route);
            unpaid.add_open_jobs(&list, Time::now()).await?;
            unpaid.add_to(report);
        }
        let options = RunOptions { jobs: Some(list), dry_run: true, ..RunOptions::default() };
        let mut lines = self.prepare(&route.name, options).await?.spawn();
        while let Some(line) = lines.recv().await {
            match line {
                ReconcileLine::Finding(found) => report.overdue.extend(Overdue::awaited(route, found)),
                ReconcileLine::Summary(summary) => {
                    report.remarks.extend(summary.remarks);
                    report.error = summary.error;
                }
                ReconcileLine::Progress { .. } => {}
            }
        }
        Ok(())
    }

    async fn add_expected(&self, route: &Route, report: &mut Report) -> Result<()> {
        let expected_jobs = self.expected_jobs(&route.name).await?;
        let now = Time::now();
        let mut after = None;
        while let Some(page) = expected_jobs.next_page(&mut after).await? {
            for job in page.into_iter().filter(|job| job.lookups > 0 || job.due <= now) {
                if !expected_jobs.has_final_event(&job.job_id).await? {
                    report.overdue.extend(Overdue::awaited(route, job.unresolved()));
                }
            }
        }
        Ok(())
    }

    /// The jobs whose event is dead, or has waited for too long. Of the jobs `among`, any that waits.
    async fn add_undelivered(&self, route: &Route, among: Option<HashSet<&str>>, report: &mut Report) -> Result<()> {
        let grace = route.reconcile.as_ref().filter(|_| among.is_none()).map(|settings| settings.after);
        let late = Time::now() - grace.unwrap_or_default();
        let states = vec![State::Dead, State::Pending, State::Delivering];
        let filter =
            Filter { route: Some(route.name.clone()), destination: Some(APP.into()), states, ..Filter::default() };
        self.scan(Query { with_requests: true, ..Query::new(filter, 200) }, |found| {
            let order = Overdue::of_event(route, &found);
            let is_late = order.standing != OverdueState::Waiting || found.event.metadata.received <= late;
            let is_wanted = order.job_id.as_deref().is_some_and(|id| among.as_ref().is_none_or(|ids| ids.contains(id)));
            report.overdue.extend((is_late && is_wanted).then_some(order));
        })
        .await
    }

    async fn scan(&self, query: Query, mut each: impl FnMut(StoredEvent)) -> Result<()> {
        let mut pages = query.pages(&*self.store);
        while let Some(page) = pages.next().await? {
            page.into_iter().for_each(&mut each);
        }
        Ok(())
    }
}

impl Overdue {
    /// What a person knows the order by.
    pub fn name(&self) -> &str {
        [&self.order_id, &self.reference, &self.job_id].into_iter().find_map(Option::as_deref).unwrap_or_default()
    }

    /// None for an abandoned checkout: where the shop is asked, a job that has not finished is no sign of a fault.
    fn awaited(route: &Route, found: ReconcileFinding) -> Option<Self> {
        let ReconcileFinding { id, reference, status, verdict, detail, .. } = found;
        let is_unfinished = verdict == FindingVerdict::Open || verdict == FindingVerdict::Failed && status.is_some();
        let asks_the_shop = route.orders.is_some() || open_jobs_query(route).is_some();
        (!(is_unfinished && asks_the_shop)).then(|| Self {
            route: route.name.to_string(),
            reference,
            order_id: None,
            order_state: None,
            job_id: Some(id),
            status,
            standing: OverdueState::NoWebhook,
            event: None,
            error: detail.filter(|_| verdict == FindingVerdict::Failed),
        })
    }

    /// Its `standing` is that of an event that has not been delivered.
    fn of_event(route: &Route, StoredEvent { event, request }: &StoredEvent) -> Self {
        let metadata = &event.metadata;
        let job_status =
            route.identity.pairing.as_ref().zip(request.as_ref()).and_then(|(pairing, request)| {
                pairing.status(&route.reader.read(&route.content(request))).map(bounded)
            });
        Self {
            route: route.name.to_string(),
            reference: metadata.reference.clone(),
            order_id: None,
            order_state: None,
            job_id: metadata.alias.clone(),
            status: job_status.or(metadata.alias.as_ref().map(|_| "finished".into())).or(metadata.kind.clone()),
            standing: match event.progress.delivery(APP).map(|delivery| (delivery.state, delivery.cause)) {
                Some((State::Dead, Some(Cause::Recovered))) => OverdueState::Held,
                Some((State::Dead, _)) => OverdueState::Dead,
                _ => OverdueState::Waiting,
            },
            event: Some(event.id),
            error: None,
        }
    }
}
