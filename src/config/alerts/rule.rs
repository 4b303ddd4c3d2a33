//! The built-in alerts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumMessage, IntoStaticStr, VariantArray};
use utoipa::ToSchema;

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(rename_all = "snake_case")]
#[derive(EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Rule {
    #[strum(message = "The store is unavailable")]
    StoreUnavailable,
    #[strum(message = "Part of the store is damaged")]
    StoreDamaged,
    #[strum(message = "No usable secret")]
    NoSecret,
    #[strum(message = "No signature passes")]
    NoSignaturePasses,
    #[strum(message = "The provider's API is not answering")]
    AskFailing,
    #[strum(message = "An address is no longer guarded")]
    AddressUnguarded,
    #[strum(message = "Orders are not paid")]
    NotPaid,
    #[strum(message = "Dead letters")]
    DeadLetters,
    #[strum(message = "An order was paid twice")]
    PaidTwice,
    #[strum(message = "The app is down")]
    AppDown,
    #[strum(message = "Delivery has stalled")]
    DeliveryStalled,
    #[strum(message = "Low disk space")]
    LowDisk,
    #[strum(message = "The provider is getting errors")]
    ErrorAnswers,
    #[strum(message = "A limit on memory or connections was reached")]
    LimitReached,
    #[strum(message = "Events with nowhere to go")]
    OrphanedEvents,
    #[strum(message = "The route has gone silent")]
    RouteSilent,
    #[strum(message = "Large backlog")]
    Backlog,
    #[strum(message = "An event has waited too long")]
    OldEvent,
    #[strum(message = "Deliveries are failing")]
    LowSuccess,
    #[strum(message = "Signature failures have surged")]
    SignatureSurge,
    #[strum(message = "The shop cannot be asked about orders")]
    LookupFailing,
    #[strum(message = "Recovery is failing")]
    ReconcileFailing,
    #[strum(message = "The config could not be reloaded")]
    ReloadFailed,
    #[strum(message = "An alert channel is failing")]
    ChannelFailing,
}

impl Rule {
    pub fn title(self) -> &'static str {
        self.get_message().unwrap_or(self.into_str())
    }
}
