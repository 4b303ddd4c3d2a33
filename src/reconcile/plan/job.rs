//! Reads a job from the provider's reply, and tells which webhooks are a job's last.

use std::borrow::Cow;

use bytes::Bytes;
use serde_json::value::RawValue;

use super::settings::{JobSettings, ReconcileSettings};
use super::template::{EventTemplate, JobValues, descend};
use crate::event::{Request, Time, without_bom};
use crate::route::select::{Content, FieldReader, Fields, Selector, bounded};

#[derive(Clone, Debug)]
pub struct Pairing {
    job: Selector,
    status: Selector,
    finished: Vec<String>,
    unfinished: Vec<String>,
}

impl Pairing {
    /// The preset alone gives one, so that webhooks are matched to their jobs before anyone sets `reconcile`.
    pub fn new(own: Option<&ReconcileSettings>, preset: Option<&ReconcileSettings>) -> Option<Self> {
        let settings = JobSettings::merged(own, preset);
        Some(Self {
            job: settings.webhook_job?,
            status: settings.webhook_status.unwrap_or_default(),
            finished: settings.finished?.0,
            unfinished: settings.unfinished.map(|words| words.0).unwrap_or_default(),
        })
    }

    pub fn selectors(&self) -> [&Selector; 2] {
        [&self.job, &self.status]
    }

    /// The job that this webhook finishes. One about a job in progress must not count as its last.
    pub fn alias(&self, fields: &Fields, kind: Option<&str>) -> Option<String> {
        let is_final = match self.status(fields) {
            Some(status) => is_among(&status, &self.finished),
            None => {
                !kind.and_then(|kind| kind.rsplit(['.', '_']).next()).is_some_and(|end| is_among(end, &self.unfinished))
            }
        };
        fields.text(&self.job).filter(|_| is_final).map(bounded)
    }

    pub fn status<'a>(&self, fields: &Fields<'a>) -> Option<Cow<'a, str>> {
        fields.text(&self.status)
    }
}

#[derive(Clone, Debug)]
pub struct JobMapping {
    under: Option<String>,
    id: Selector,
    status: Selector,
    time: Selector,
    reference: Selector,
    reader: FieldReader,
    finished: Vec<String>,
    event: EventTemplate,
}

/// A job as the provider tells it.
#[derive(Debug)]
pub struct ProviderJob {
    pub status: String,
    pub is_finished: bool,
    /// It did not finish before this.
    pub time: Option<Time>,
    pub reference: Option<String>,
    id: Option<String>,
    json: Box<RawValue>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadJob {
    #[error("the reply is not JSON")]
    NotJson,
    #[error("the reply has no job state; compare it with reconcile.job.under and reconcile.job.status")]
    NoStatus,
    #[error("the reply is about another job; compare it with reconcile.job.id")]
    OtherJob,
}

impl JobMapping {
    pub(super) fn new(settings: JobSettings) -> Result<Self, &'static str> {
        let finished = settings.finished.map(|states| states.0).filter(|states| !states.is_empty());
        let (Some(status), Some(finished), Some(event), Some(_)) =
            (settings.status, finished, settings.event, settings.webhook_job)
        else {
            return Err("`job` needs `status`, `finished`, `event` and `webhook_job`");
        };
        let [id, time, reference] = [settings.id, settings.time, settings.reference].map(Option::unwrap_or_default);
        let reader = FieldReader::new([&id, &status, &time, &reference]);
        Ok(Self { under: settings.under, id, status, time, reference, reader, finished, event })
    }

    pub fn read(&self, id: &str, reply: &[u8]) -> Result<ProviderJob, BadJob> {
        let reply: &RawValue = serde_json::from_slice(without_bom(reply)).map_err(|_| BadJob::NotJson)?;
        let wrapped = self.under.as_deref().and_then(|path| descend(reply, path));
        // An envelope can have a state and an id of its own, and so can a bare job's `data`.
        let jobs = wrapped.into_iter().chain([reply]).filter_map(|json| self.job(json));
        let job = jobs.min_by_key(|job| job.id.as_deref() != Some(id)).ok_or(BadJob::NoStatus)?;
        if job.id.as_ref().is_some_and(|found| found != id) { Err(BadJob::OtherJob) } else { Ok(job) }
    }

    /// The body of the job's recovered event.
    pub fn event(&self, id: &str, job: &ProviderJob, now: Time) -> Bytes {
        let reference = job.reference.as_deref();
        let time = job.time.unwrap_or(now);
        self.event.fill(&JobValues { id, status: &job.status, reference, time, job: &job.json }).into()
    }

    fn job(&self, json: &RawValue) -> Option<ProviderJob> {
        let request = Request { body: json.get().to_owned().into(), ..Request::default() };
        let content = Content::of(&request);
        let fields = self.reader.read(&content);
        let status = fields.text(&self.status)?;
        Some(ProviderJob {
            is_finished: is_among(&status, &self.finished),
            status: bounded(status),
            time: fields.time(&self.time),
            reference: fields.text(&self.reference).map(Cow::into_owned),
            id: fields.text(&self.id).map(Cow::into_owned),
            json: json.to_owned(),
        })
    }
}

fn is_among(word: &str, words: &[String]) -> bool {
    words.iter().any(|known| known.eq_ignore_ascii_case(word.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::route::Provider;

    fn ppay() -> ReconcileSettings {
        "ppay".parse::<Provider>().unwrap().preset().reconcile.unwrap()
    }

    #[test]
    fn a_job_is_found_bare_or_wrapped() {
        let mapping = JobMapping::new(ppay().job.unwrap()).unwrap();
        for (reply, want) in [
            (r#"{"status": "completed"}"#, Ok(true)),
            (r#"{"data": {"jobId": "j1", "status": "FAILED"}}"#, Ok(true)),
            (r#"{"id": "req_7", "status": "completed", "data": {"status": "queued"}}"#, Ok(false)),
            (r#"{"jobId": "j1", "status": "processing", "data": {"status": "completed"}}"#, Ok(false)),
            (r#"{"jobId": "j2", "status": "completed"}"#, Err(BadJob::OtherJob)),
            (r#"{"data": null}"#, Err(BadJob::NoStatus)),
            ("[]", Err(BadJob::NoStatus)),
            ("", Err(BadJob::NotJson)),
        ] {
            assert_eq!(mapping.read("j1", reply.as_bytes()).map(|job| job.is_finished), want, "{reply}");
        }
    }

    #[test]
    fn only_a_final_webhook_has_an_alias() {
        let pairing = Pairing::new(None, Some(&ppay())).unwrap();
        let reader = FieldReader::new(pairing.selectors());
        for (status, kind, is_final) in [
            (r#""completed""#, Some("job.processing"), true),
            (r#""processing""#, Some("job.completed"), false),
            ("null", Some("slip.verified"), true),
            ("null", Some("job.queued"), false),
            ("null", None, true),
        ] {
            let body = format!(r#"{{"data": {{"jobId": "j1", "status": {status}}}}}"#);
            let request = Request { body: body.into(), ..Request::default() };
            let alias = pairing.alias(&reader.read(&Content::of(&request)), kind);
            assert_eq!(alias.as_deref(), is_final.then_some("j1"), "{status} {kind:?}");
        }
    }
}
