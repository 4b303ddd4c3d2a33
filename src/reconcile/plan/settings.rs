//! `reconcile:` as it is written.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use strum::{Display, EnumMessage, VariantArray};

use super::template::EventTemplate;
use crate::client::Url;
use crate::route::select::Selector;
use crate::setting::{HeaderText, List, Period, QuerySettings, Rate, SecretSource, TextOr, parse_as_keyword};

/// Fetches the events that never arrived from the provider's API.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReconcileSettings {
    /// Which kind of API the provider has. Default: the preset's.
    pub api: Option<ApiKind>,
    /// The API's address, such as `https://api.example`. For jobs it may be a whole URL that holds `{jobId}`.
    pub url: Option<String>,
    /// The key for the provider's API, which is not the webhook's secret.
    pub api_key: Option<SecretSource>,
    /// How the key is sent: `bearer`, `basic`, or a header's name such as `X-API-Key`. Default: the preset's, or bearer.
    pub auth: Option<String>,
    /// More headers for each call, such as `Stripe-Account`.
    #[serde(default)]
    pub headers: BTreeMap<String, HeaderText>,
    /// How many calls may start in a given time. Default: 20/s.
    pub rate: Option<Rate>,
    /// How long one call may take. Default: 15s.
    pub timeout: Option<Period>,
    /// The time between scheduled runs. Default: 5m.
    pub every: Option<Period>,
    /// How long a scheduled run leaves the webhook to come by itself. Default: 10m for jobs, else 2m.
    pub after: Option<Period>,
    /// How long runs may fail before an alert opens. Default: 30m.
    pub alert_after: Option<Period>,
    /// Headers of a recovered request, such as `Host`. `{id}` stands for the id of the job or the event.
    #[serde(default)]
    pub event_headers: BTreeMap<String, String>,
    /// Stripe and Omise: the event types to recover, such as `charge.*`.
    pub types: Option<List<String>>,
    /// Stripe and Omise: how far each run reaches back into the one before. Default: 30m.
    pub overlap: Option<Period>,
    /// Jobs: the shop's list of open jobs, which each scheduled run reads.
    pub jobs: Option<JobsSettings>,
    /// Jobs: how a job and its webhook are read.
    pub job: Option<JobSettings>,
    /// Jobs: `job` has been checked against a real webhook, so recovered events need no person. Stripe: the app can
    /// read events of the account's API version too. Default: false.
    pub confirmed: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema, Display, EnumMessage, VariantArray)]
#[schemars(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ApiKind {
    /// One lookup for each job, as at PPay.
    #[strum(to_string = "jobs", serialize = "ppay")]
    Jobs,
    Stripe,
    Omise,
}

parse_as_keyword!(ApiKind);

/// Where the list of open jobs is: a `file`, a `url` or `sql`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobsSettings {
    /// A query on the database of `orders.sql` that gives the columns `job_id` and perhaps `reference`.
    pub sql: Option<QuerySettings>,
    /// A path. A relative one starts from the config file's directory.
    pub file: Option<PathBuf>,
    /// A `file` that has not been written for this long counts as a failure. Default: 1d.
    pub stale_after: Option<Period>,
    /// A URL, or a secret that holds one.
    pub url: Option<TextOr<Url, SecretSource>>,
    /// Headers for `url`, such as `Authorization`.
    #[serde(default)]
    pub headers: BTreeMap<String, HeaderText>,
}

/// In `id`, `status`, `time` and `reference`, `body` is the job. Defaults come from the preset.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobSettings {
    /// Where a reply has the job when it is not bare, such as `data`.
    pub under: Option<String>,
    /// Where a job has its id. A reply about another job is an error.
    pub id: Option<Selector>,
    /// Where a job has its state.
    pub status: Option<Selector>,
    /// The states of a finished job.
    pub finished: Option<List<String>>,
    /// When the job finished, or any time before that.
    pub time: Option<Selector>,
    /// Where a job names its order.
    pub reference: Option<Selector>,
    /// The recovered event's body.
    pub event: Option<EventTemplate>,
    /// Where a webhook names its job.
    pub webhook_job: Option<Selector>,
    /// Where a webhook has its job's state. The webhook is final if that is `finished`.
    pub webhook_status: Option<Selector>,
    /// A webhook that has no state is final unless its type ends in one of these.
    pub unfinished: Option<List<String>>,
}

impl JobSettings {
    pub(super) fn merged(own: Option<&ReconcileSettings>, preset: Option<&ReconcileSettings>) -> Self {
        let [own, preset] = [own, preset].map(|settings| settings.and_then(|it| it.job.clone()).unwrap_or_default());
        Self {
            under: own.under.or(preset.under),
            id: own.id.or(preset.id),
            status: own.status.or(preset.status),
            finished: own.finished.or(preset.finished),
            time: own.time.or(preset.time),
            reference: own.reference.or(preset.reference),
            event: own.event.or(preset.event),
            webhook_job: own.webhook_job.or(preset.webhook_job),
            webhook_status: own.webhook_status.or(preset.webhook_status),
            unfinished: own.unfinished.or(preset.unfinished),
        }
    }
}
