//! The body of a recovered event, as JSON with gaps for a job's values.

use std::collections::BTreeMap;
use std::str::FromStr;

use schemars::JsonSchema;
use serde_json::json;
use serde_json::value::RawValue;

use crate::event::Time;
use crate::setting::deserialize_from_text;

/// JSON as text, with `{jobId}`, `{status}`, `{reference}`, `{time}`, `{job}` or `{job.a.b}` where a value or a part
/// of a string goes.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(with = "String", rename = "EventTemplate")]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug)]
enum Part {
    Fixed(String),
    Gap { name: String, in_string: bool },
}

pub(super) struct Values<'a> {
    pub id: &'a str,
    pub status: &'a str,
    pub reference: Option<&'a str>,
    pub time: Time,
    pub job: &'a RawValue,
}

impl Template {
    pub(super) fn fill(&self, values: &Values) -> String {
        let fill = |part: &Part| match part {
            Part::Fixed(text) => text.clone(),
            Part::Gap { name, in_string: false } => values.json(name).unwrap_or_default(),
            Part::Gap { name, in_string: true } => within_string(&values.json(name).unwrap_or_default()),
        };
        self.0.iter().map(fill).collect()
    }
}

impl Values<'_> {
    /// None if there is no such gap. The job's own values keep their bytes.
    fn json(&self, name: &str) -> Option<String> {
        Some(match name {
            "jobId" => json!(self.id).to_string(),
            "status" => json!(self.status).to_string(),
            "reference" => json!(self.reference).to_string(),
            "time" => json!(self.time).to_string(),
            "job" => self.whole_job(),
            _ => descend(self.job, name.strip_prefix("job.")?).map_or("null", RawValue::get).into(),
        })
    }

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

fn within_string(json: &str) -> String {
    let quoted = match json {
        "null" => return String::new(),
        string if string.starts_with('"') => string.to_owned(),
        other => json!(other).to_string(),
    };
    quoted[1..quoted.len() - 1].to_owned()
}

/// The value at a dotted path of keys and list positions.
pub(super) fn descend<'a>(json: &'a RawValue, path: &str) -> Option<&'a RawValue> {
    path.split('.').try_fold(json, |json, step| match serde_json::from_str::<Vec<&RawValue>>(json.get()) {
        Ok(list) => list.get(step.parse::<usize>().ok()?).copied(),
        Err(_) => serde_json::from_str::<BTreeMap<String, &RawValue>>(json.get()).ok()?.remove(step),
    })
}

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let job = RawValue::from_string(r#"{"status":""}"#.into()).map_err(|error| error.to_string())?;
        let sample = Values { id: "", status: "", reference: None, time: Time::MIN, job: &job };
        let (mut parts, mut fixed, mut in_string) = (Vec::new(), String::new(), false);
        let mut characters = text.trim().chars();
        while let Some(character) = characters.next() {
            // In JSON itself, a letter never follows an opening brace.
            let gap = characters.as_str().split_once('}').filter(|(name, _)| name.starts_with(char::is_alphabetic));
            match (character, gap) {
                ('{', Some((name, _))) if sample.json(name).is_none() => {
                    return Err(format!(
                        "`{{{name}}}` is not known; write {{jobId}}, {{status}}, {{reference}}, {{time}}, {{job}} or {{job.a.b}}"
                    ));
                }
                ('{', Some((name, rest))) => {
                    parts.extend([Part::Fixed(std::mem::take(&mut fixed)), Part::Gap { name: name.into(), in_string }]);
                    characters = rest.chars();
                }
                ('\\', _) => fixed.extend([Some(character), characters.next()].into_iter().flatten()),
                _ => {
                    in_string ^= character == '"';
                    fixed.push(character);
                }
            }
        }
        parts.push(Part::Fixed(fixed));
        let template = Self(parts);
        RawValue::from_string(template.fill(&sample)).map_err(|error| format!("this does not make JSON: {error}"))?;
        Ok(template)
    }
}

deserialize_from_text!(Template);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_stay_values_and_keep_their_digits() {
        let job = RawValue::from_string(r#"{"slips": [{"amount": 10.50}], "note": "a\/b"}"#.into()).unwrap();
        let values = Values { id: r#"j"1"#, status: "{job}", reference: Some("ก1"), time: Time::MIN, job: &job };
        for (template, want) in [
            (r#"{"id": "r_{jobId}", "s": {status}}"#, r#"{"id": "r_j\"1", "s": "{job}"}"#),
            (r#"[{job.slips.0.amount}, "\"{job.slips.0.amount}", {job.note}]"#, r#"[10.50, "\"10.50", "a\/b"]"#),
            (r#"[{job.none}, "{job.none}", {time}]"#, r#"[null, "", "1970-01-01T00:00:00.000Z"]"#),
            ("{job}", r#"{"jobId":"j\"1","reference":"ก1","slips": [{"amount": 10.50}], "note": "a\/b"}"#),
        ] {
            assert_eq!(template.parse::<Template>().unwrap().fill(&values), want);
        }
    }

    #[test]
    fn a_template_that_cannot_work_is_refused() {
        assert!(r#"{"id": {jobid}}"#.parse::<Template>().unwrap_err().contains("`{jobid}` is not known"));
        assert!(r#"{"id": {jobId}"#.parse::<Template>().unwrap_err().contains("does not make JSON"));
    }
}
