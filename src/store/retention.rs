//! How long finished events are kept.

use std::collections::HashMap;
use std::time::Duration;

use super::jumps::Jumps;
use crate::event::Name;

/// Both periods count from when an event's last delivery finished.
#[derive(Clone, Debug, Default)]
pub struct Retention {
    pub bodies: Duration,
    /// Each configured route's `dedupe.keep`. A route that has left the config may come back, so
    /// its keys stay.
    pub keys: HashMap<Name, Duration>,
}

impl Retention {
    /// How long the event itself stays, with its keys. None is for ever.
    pub fn event(&self, route: &str) -> Option<Duration> {
        self.keys.get(route).map(|&keys| keys.max(self.bodies))
    }

    pub fn shortest(&self) -> Duration {
        self.keys.values().copied().fold(self.bodies, Duration::min)
    }

    pub fn longest(&self) -> Duration {
        self.keys.values().copied().fold(self.bodies, Duration::max)
    }

    /// The same periods as the wall clock measures them, back from its last reading.
    pub fn stretched(&self, jumps: &Jumps) -> Self {
        let stretch = |period| jumps.stretch(period, jumps.seen);
        let keys = self.keys.iter().map(|(route, &keep)| (route.clone(), stretch(keep))).collect();
        Self { bodies: stretch(self.bodies), keys }
    }
}
