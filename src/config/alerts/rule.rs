//! The built-in alerts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

macro_rules! rules {
    ($($rule:ident $name:literal $title:literal,)*) => {
        /// The gravest first.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, ToSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum Rule {
            $($rule,)*
        }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$rule => $name,)*
                }
            }

            pub fn title(self) -> &'static str {
                match self {
                    $(Self::$rule => $title,)*
                }
            }
        }
    };
}

rules! {
    StoreUnavailable "store_unavailable" "The store is unavailable",
    StoreDamaged "store_damaged" "Part of the store is damaged",
    NoSecret "no_secret" "No usable secret",
    NoSignaturePasses "no_signature_passes" "No signature passes",
    AddressUnguarded "address_unguarded" "An address is no longer guarded",
    DeadLetters "dead_letters" "Dead letters",
    DeliveryStalled "delivery_stalled" "Delivery has stalled",
    LowDisk "low_disk" "Low disk space",
    ErrorAnswers "error_answers" "The provider is getting errors",
    OrphanedEvents "orphaned_events" "Events with nowhere to go",
    RouteSilent "route_silent" "The route has gone silent",
    Backlog "backlog" "Large backlog",
    OldEvent "old_event" "An event has waited too long",
    LowSuccess "low_success" "Deliveries are failing",
    SignatureSurge "signature_surge" "Signature failures have surged",
    ReconcileFailing "reconcile_failing" "Recovery is failing",
    ReloadFailed "reload_failed" "The config could not be reloaded",
    ChannelFailing "channel_failing" "An alert channel is failing",
}
