//! The stored fields of a check, under the same rules as the other [layouts](super::layouts). Format 1 has none.

use serde_with::As;

use super::macros::struct_layout;
use crate::event::{Check, Delivery, FindingKind, OrderAnswer, OrderFinding, OrderStatus, Payment, PaymentRole, Time};

struct_layout!(Check {
    #[serde(with = "As::<Vec<Format>>")]
    payments: Vec<Payment>,
    since: Time,
    attempts_made: u32,
    round: u8,
    is_redelivery: bool,
    deferred: Option<Time>,
    paid_twice: Option<Time>,
    #[serde(with = "As::<Option<Format>>")]
    look: Option<Delivery>,
} added {
    is_dismissed: bool,
    #[serde(with = "As::<Vec<Format>>")]
    answers: Vec<OrderAnswer>,
});

struct_layout!(OrderAnswer {
    at: Time,
    order: String,
    #[serde(with = "As::<Format>")]
    finding: OrderFinding,
});

struct_layout!(Payment {
    role: PaymentRole,
    order: Option<String>,
    ids: Vec<String>,
    status: Option<OrderStatus>,
    #[serde(with = "As::<Option<Format>>")]
    finding: Option<OrderFinding>,
});

struct_layout!(OrderFinding { kind: FindingKind, text: String });
