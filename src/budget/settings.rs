//! `limits`, as it is written and as it is checked.

use std::time::Duration;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::setting::{Period, Problems};

const LEAST_MEMORY: ByteSize = ByteSize::mib(16);
const LEAST_CONNECTIONS: usize = 16;

/// What traffic may take. A change needs a restart.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LimitSettings {
    /// The memory for connections, pages, webhooks and deliveries together. The default is `80MiB`.
    #[schemars(with = "Option<String>", extend("type" = ["string", "integer"]))]
    memory: Option<ByteSize>,
    /// How many connections and HTTP/2 requests may be open. The default is 3000.
    connections: Option<usize>,
    /// How long a connection is kept with no request. The default is `75s`.
    idle_timeout: Option<Period>,
    /// How long a visitor may pause in sending a body or reading a reply. The default is `60s`.
    stall_timeout: Option<Period>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Limits {
    pub memory: usize,
    pub connections: usize,
    pub idle_timeout: Duration,
    pub stall_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: 80 << 20,
            connections: 3000,
            // Above the 60 s of common load balancers, so that they are the ones to close.
            idle_timeout: Duration::from_secs(75),
            stall_timeout: Duration::from_secs(60),
        }
    }
}

impl LimitSettings {
    pub fn build(self, problems: &mut Problems) -> Limits {
        let default = Limits::default();
        if self.memory.is_some_and(|memory| memory < LEAST_MEMORY) {
            problems.add("memory", "write a size of 16MiB or more, with its unit");
        }
        if self.connections.is_some_and(|connections| connections < LEAST_CONNECTIONS) {
            problems.add("connections", format!("write {LEAST_CONNECTIONS} or more"));
        }
        let mut timeout = |key, period: Option<Period>, default| {
            let timeout = period.map_or(default, |period| period.0);
            if !(Duration::from_secs(1)..=Duration::from_hours(24)).contains(&timeout) {
                problems.add(key, "write a time from 1s to 24h");
            }
            timeout
        };
        Limits {
            memory: self.memory.map_or(default.memory, |memory| memory.0.try_into().unwrap_or(usize::MAX)),
            connections: self.connections.unwrap_or(default.connections),
            idle_timeout: timeout("idle_timeout", self.idle_timeout, default.idle_timeout),
            stall_timeout: timeout("stall_timeout", self.stall_timeout, default.stall_timeout),
        }
    }
}
