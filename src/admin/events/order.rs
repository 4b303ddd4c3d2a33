//! An event's check, as people and scripts see it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::event::{Check, FindingKind, OrderAnswer, OrderStatus, Payment, State, Time};

/// What the shop has said about the order that an event pays. Of a batch, the order that most needs attention.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = Order)]
#[serde(default)]
pub struct OrderView {
    /// Null until a paying event is delivered.
    #[serde(rename = "order")]
    pub status: Option<OrderStatus>,
    #[serde(rename = "order_id")]
    pub id: Option<String>,
    /// The state that was found, or `no such order`, `several orders`, or why the look-up failed.
    #[serde(rename = "order_state")]
    pub state: Option<String>,
    /// What that counts as.
    #[serde(rename = "order_finding")]
    pub finding: Option<FindingKind>,
    /// When another payment was found to have come before this one.
    pub paid_twice: Option<Time>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = Check)]
#[serde(default)]
pub struct CheckView {
    #[serde(flatten)]
    pub order: OrderView,
    /// Each order that the event pays, since a batch can have several.
    pub orders: Vec<OrderView>,
    /// The last round of redelivery in which it took part.
    pub redeliveries: u8,
    /// When its order was last looked up, or else when the check began.
    pub checked: Option<Time>,
    /// When its order is next looked up.
    pub next_check: Option<Time>,
    /// The shop's latest answers that differed from the one before and did not confirm the order, oldest first.
    pub answers: Vec<AnswerView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = OrderAnswer)]
pub struct AnswerView {
    pub at: Time,
    #[serde(flatten)]
    pub order: OrderView,
}

impl OrderView {
    pub fn of(check: &Check) -> Self {
        let status = check.status();
        let first = check.paying().find(|payment| payment.status == status);
        first.map(|payment| Self::of_payment(check, payment)).unwrap_or_default()
    }

    fn of_payment(check: &Check, payment: &Payment) -> Self {
        Self {
            status: payment.status,
            id: payment.order.clone(),
            state: payment.finding.as_ref().map(|finding| finding.text.clone()),
            finding: payment.finding_kind(),
            paid_twice: check.paid_twice,
        }
    }
}

impl CheckView {
    pub fn of(check: &Check) -> Self {
        Self {
            order: OrderView::of(check),
            orders: check.paying().map(|payment| OrderView::of_payment(check, payment)).collect(),
            redeliveries: check.round,
            checked: check.look.as_ref().map(|look| look.changed).or(check.status().map(|_| check.since)),
            next_check: check.look.as_ref().filter(|look| look.state == State::Pending).map(|look| look.due),
            answers: check.answers.iter().map(AnswerView::of).collect(),
        }
    }
}

impl AnswerView {
    fn of(OrderAnswer { at, order, finding }: &OrderAnswer) -> Self {
        let order = OrderView {
            id: Some(order.clone()),
            state: Some(finding.text.clone()),
            finding: Some(finding.kind),
            ..OrderView::default()
        };
        Self { at: *at, order }
    }
}
