//! What an event says about a payment, and what the shop has said about its order.

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};
use utoipa::ToSchema;

use super::State;

/// What one event, or one item of a batch, does to an order.
#[derive(Clone, Debug, PartialEq)]
pub struct Payment {
    pub role: PaymentRole,
    /// The shop's id of the order.
    pub order: Option<String>,
    /// The provider's ids of the payment. Two events that share one are about the same payment.
    pub ids: Vec<String>,
    /// None until the event has been delivered, and for a reversal.
    pub status: Option<OrderStatus>,
    pub finding: Option<OrderFinding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PaymentRole {
    Pays,
    Reverses,
}

/// Ordered by how much a person should care: a batch shows the first status that any of its orders has.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum OrderStatus {
    NotPaid,
    Checking,
    Paid,
    /// The event names no order, or its check was given up.
    Unchecked,
    /// Only for filters and counts: an event has this beside one of the others.
    PaidTwice,
}

/// The statuses of one event, as a bit each, for the stores' indexes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OrderStatuses(pub u8);

/// The shop's latest answer about an order.
#[derive(Clone, Debug, PartialEq)]
pub struct OrderFinding {
    pub kind: FindingKind,
    /// The order's state, or words in its place, such as why the look-up failed.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FindingKind {
    Paid,
    Unpaid,
    /// Unpaid, and another event has reversed the payment.
    Reversed,
    /// Neither paid nor one that allows a redelivery.
    Other,
    NoSuchOrder,
    Several,
    Failed,
}

impl Payment {
    pub fn new(role: PaymentRole, order: Option<String>, ids: Vec<String>) -> Self {
        Self { role, order, ids, status: None, finding: None }
    }

    pub fn pays(&self, order: &str) -> bool {
        self.role == PaymentRole::Pays && self.order.as_deref() == Some(order)
    }

    /// Whether finding its order paid would change its status.
    pub fn is_open(&self) -> bool {
        matches!(self.status, Some(OrderStatus::Checking | OrderStatus::NotPaid))
    }

    pub fn finding_kind(&self) -> Option<FindingKind> {
        self.finding.as_ref().map(|finding| finding.kind)
    }
}

impl OrderStatus {
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Both stores keep these, so a new status takes the next.
    pub fn bit(self) -> u8 {
        match self {
            Self::NotPaid => 1,
            Self::Checking => 2,
            Self::Paid => 4,
            Self::Unchecked => 8,
            Self::PaidTwice => 16,
        }
    }
}

impl OrderStatuses {
    pub fn has(self, status: OrderStatus) -> bool {
        self.0 & status.bit() != 0
    }

    /// Those that an overview counts for a delivery in this state. An order that is not paid counts once, by its
    /// dead letter, and only until a person has dealt with that.
    pub fn counted(self, state: State) -> impl Iterator<Item = OrderStatus> {
        let counts = move |status| self.has(status) && (status != OrderStatus::NotPaid || state == State::Dead);
        OrderStatus::ALL.into_iter().filter(move |&status| counts(status))
    }
}

impl FromIterator<OrderStatus> for OrderStatuses {
    fn from_iter<I: IntoIterator<Item = OrderStatus>>(statuses: I) -> Self {
        Self(statuses.into_iter().fold(0, |bits, status| bits | status.bit()))
    }
}

impl FindingKind {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
