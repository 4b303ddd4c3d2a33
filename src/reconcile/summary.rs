//! What a run finds.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::event::{EventId, Time};

/// One line of a run's output. The summary is the last.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReconcileLine {
    Progress { checked: u64, total: Option<u64> },
    Finding(ReconcileFinding),
    Summary(ReconcileSummary),
}

/// A job or an event whose webhook has not come.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = Finding)]
pub struct ReconcileFinding {
    /// The provider's id of the job or the event.
    pub id: String,
    pub reference: Option<String>,
    /// The job's state at the provider, or the event's type.
    pub status: Option<String>,
    pub verdict: FindingVerdict,
    /// The event that was made of it.
    pub event: Option<EventId>,
    /// Why it is held, or why the lookup failed.
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = Verdict)]
pub enum FindingVerdict {
    /// Queued for the app.
    Recovered,
    /// A dead letter, for a person to replay or discard.
    Held,
    /// The job has not finished.
    Open,
    /// The lookup failed.
    Failed,
    /// Not looked up, since the lookups before it all failed.
    #[default]
    Unchecked,
}

/// In a dry run, `recovered` and `held` count what would be.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ReconcileSummary {
    pub route: String,
    pub dry_run: bool,
    /// What happened before this was not sent.
    pub since: Time,
    /// Those that tollhook already had.
    pub known: u64,
    pub recovered: u64,
    pub held: u64,
    pub open: u64,
    pub failed: u64,
    pub unchecked: u64,
    pub remarks: Vec<String>,
    /// Set unless the run got an answer for everything, so more may be missing.
    pub error: Option<String>,
}

impl ReconcileSummary {
    pub fn counts(&self) -> [(FindingVerdict, u64); 5] {
        use FindingVerdict::{Failed, Held, Open, Recovered, Unchecked};
        let &Self { recovered, held, open, failed, unchecked, .. } = self;
        [(Recovered, recovered), (Held, held), (Open, open), (Failed, failed), (Unchecked, unchecked)]
    }

    pub fn total(&self) -> u64 {
        self.known + self.recovered + self.held + self.open + self.failed + self.unchecked
    }

    pub(super) fn count(&mut self, finding: &ReconcileFinding) {
        *match finding.verdict {
            FindingVerdict::Recovered => &mut self.recovered,
            FindingVerdict::Held => &mut self.held,
            FindingVerdict::Open => &mut self.open,
            FindingVerdict::Failed => &mut self.failed,
            FindingVerdict::Unchecked => &mut self.unchecked,
        } += 1;
        if finding.verdict == FindingVerdict::Failed && self.error.is_none() {
            let why = finding.detail.as_deref().unwrap_or_default();
            self.error = Some(format!("the lookup of job {} failed: {why}", finding.id));
        }
    }
}
