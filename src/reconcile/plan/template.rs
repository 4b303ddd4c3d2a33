//! The body of a recovered event, as JSON with placeholders for a job's values.

use std::collections::BTreeMap;
use std::str::FromStr;

use schemars::JsonSchema;
use serde_json::json;
use serde_json::value::RawValue;

use crate::event::Time;
use crate::setting::deserialize_from_text;
use crate::template::JsonTemplate;

/// JSON as text, with `{jobId}`, `{status}`, `{reference}`, `{time}`, `{job}` or `{job.a.b}` where a value or a part
/// of a string goes.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(with = "String")]
pub struct EventTemplate(JsonTemplate<JobValue>);

#[derive(Clone, Debug, strum::EnumString)]
#[strum(serialize_all = "camelCase")]
enum JobValue {
    JobId,
    Status,
    Reference,
    Time,
    Job,
    /// A dotted path into the job.
    #[strum(disabled)]
    Member(String),
}

pub(super) struct JobValues<'a> {
    pub id: &'a str,
    pub status: &'a str,
    pub reference: Option<&'a str>,
    pub time: Time,
    pub job: &'a RawValue,
}

impl EventTemplate {
    /// The job's own values keep their bytes.
    pub(super) fn fill(&self, values: &JobValues) -> String {
        self.0.fill(|value| match value {
            JobValue::JobId => json!(values.id).to_string(),
            JobValue::Status => json!(values.status).to_string(),
            JobValue::Reference => json!(values.reference).to_string(),
            JobValue::Time => json!(values.time).to_string(),
            JobValue::Job => values.whole_job(),
            JobValue::Member(path) => descend(values.job, path).map_or("null", RawValue::get).into(),
        })
    }
}

impl JobValues<'_> {
    /// The app finds its order by the job's id or reference, which a reply need not repeat.
    fn whole_job(&self) -> String {
        let mut job = self.job.get().to_owned();
        for (name, value) in [("reference", self.reference), ("jobId", Some(self.id))] {
            if let Some(value) = value.filter(|_| job.starts_with('{') && descend(self.job, name).is_none()) {
                job.insert_str(1, &format!("\"{name}\":{},", json!(value)));
            }
        }
        job
    }
}

/// The value at a dotted path of keys and list positions.
pub(super) fn descend<'a>(json: &'a RawValue, path: &str) -> Option<&'a RawValue> {
    path.split('.').try_fold(json, |json, step| match serde_json::from_str::<Vec<&RawValue>>(json.get()) {
        Ok(list) => list.get(step.parse::<usize>().ok()?).copied(),
        Err(_) => serde_json::from_str::<BTreeMap<String, &RawValue>>(json.get()).ok()?.remove(step),
    })
}

impl FromStr for EventTemplate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const KNOWN: &str = "{jobId}, {status}, {reference}, {time}, {job} or {job.a.b}";
        let placeholder = |name: &str| match name.strip_prefix("job.") {
            Some(path) => Ok(JobValue::Member(path.into())),
            None => name.parse().map_err(|_| format!("`{{{name}}}` is not known; write {KNOWN}")),
        };
        JsonTemplate::strict(text, placeholder).map(Self)
    }
}

deserialize_from_text!(EventTemplate);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_stay_values_and_keep_their_digits() {
        let job = RawValue::from_string(r#"{"slips": [{"amount": 10.50}], "note": "a\/b"}"#.into()).unwrap();
        let values = JobValues { id: r#"j"1"#, status: "{job}", reference: Some("ก1"), time: Time::MIN, job: &job };
        for (template, want) in [
            (r#"{"id": "r_{jobId}", "s": {status}}"#, r#"{"id": "r_j\"1", "s": "{job}"}"#),
            (r#"[{job.slips.0.amount}, "\"{job.slips.0.amount}", {job.note}]"#, r#"[10.50, "\"10.50", "a\/b"]"#),
            (r#"[{job.none}, "{job.none}", {time}]"#, r#"[null, "", "1970-01-01T00:00:00.000Z"]"#),
            ("{job}", r#"{"jobId":"j\"1","reference":"ก1","slips": [{"amount": 10.50}], "note": "a\/b"}"#),
        ] {
            assert_eq!(template.parse::<EventTemplate>().unwrap().fill(&values), want);
        }
    }

    #[test]
    fn a_template_that_cannot_work_is_refused() {
        assert!(r#"{"id": {jobid}}"#.parse::<EventTemplate>().unwrap_err().contains("`{jobid}` is not known"));
        assert!(r#"{"id": {jobId}"#.parse::<EventTemplate>().unwrap_err().contains("does not make JSON"));
    }
}
