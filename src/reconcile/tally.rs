//! What a run finds.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::event::{EventId, Time};

/// One line of a run's account. The summary is the last.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ReconcileLine)]
pub enum Line {
    Progress { checked: u64, total: Option<u64> },
    Finding(Finding),
    Summary(Tally),
}

/// A job or an event whose webhook has not come.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    /// The provider's id of the job or the event.
    pub id: String,
    pub reference: Option<String>,
    /// The job's state at the provider, or the event's type.
    pub status: Option<String>,
    pub verdict: Verdict,
    /// The event that was made of it.
    pub event: Option<EventId>,
    /// Why it is held, or why the lookup failed.
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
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
#[schema(as = ReconcileSummary)]
pub struct Tally {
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

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Recovered => "recovered",
            Self::Held => "held",
            Self::Open => "open",
            Self::Failed => "failed",
            Self::Unchecked => "unchecked",
        }
    }
}

impl Tally {
    pub fn total(&self) -> u64 {
        self.known + self.recovered + self.held + self.open + self.failed + self.unchecked
    }

    pub(super) fn count(&mut self, finding: &Finding) {
        *match finding.verdict {
            Verdict::Recovered => &mut self.recovered,
            Verdict::Held => &mut self.held,
            Verdict::Open => &mut self.open,
            Verdict::Failed => &mut self.failed,
            Verdict::Unchecked => &mut self.unchecked,
        } += 1;
        if finding.verdict == Verdict::Failed && self.error.is_none() {
            self.error = Some(format!(
                "the lookup of job {} failed: {}",
                finding.id,
                finding.detail.as_deref().unwrap_or_default()
            ));
        }
    }
}
