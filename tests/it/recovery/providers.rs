//! The providers' APIs, as their documentation describes them. PPay's reply is the preset's assumption.

use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::support::{Reply, Request, Response, Shop};

pub const API_KEY: &str = "sk_mock_51Secret";

pub fn json_reply(status: u16, body: impl ToString) -> Reply {
    Response::new(status).with("Content-Type", "application/json").with_body(body.to_string()).into()
}

/// Like the real ones, it quotes the key that it refuses.
fn refusal(request: &Request, expected: &str) -> Option<Reply> {
    let given = request.header("authorization").unwrap_or_default();
    (given != expected).then(|| json_reply(401, json!({"error": {"message": format!("Invalid API key: {given}")}})))
}

type Trouble = Box<dyn FnMut(&Request) -> Option<Reply> + Send>;

/// What a mock answers from, and what goes wrong first.
pub struct Mock<T> {
    pub server: Shop,
    data: Arc<Mutex<T>>,
    trouble: Arc<Mutex<Trouble>>,
}

impl<T: Default + Send + 'static> Mock<T> {
    fn serving(answer: fn(&T, &Request) -> Reply) -> Self {
        let (data, trouble) =
            (Arc::<Mutex<T>>::default(), Arc::new(Mutex::new(Box::new(|_: &Request| None) as Trouble)));
        let shared = (data.clone(), trouble.clone());
        let server = Shop::answering(move |request| {
            shared.1.lock()(request).unwrap_or_else(|| answer(&shared.0.lock(), request))
        });
        Self { server, data, trouble }
    }

    pub fn trouble(&self, trouble: impl FnMut(&Request) -> Option<Reply> + Send + 'static) {
        *self.trouble.lock() = Box::new(trouble);
    }
}

pub type PPay = Mock<HashMap<String, Value>>;

impl PPay {
    pub fn start() -> Self {
        Self::serving(|jobs, request| {
            let id = request.target.strip_prefix("/api/v1/jobs/").filter(|id| !id.contains(['/', '?', '#']));
            let job = id.and_then(|id| jobs.get(&*percent_decode_str(id).decode_utf8_lossy()));
            refusal(request, &format!("Bearer {API_KEY}"))
                .unwrap_or_else(|| job.map_or(404.into(), |job| json_reply(200, job)))
        })
    }

    pub fn set(&self, id: &str, status: &str) {
        let job =
            json!({"jobId": id, "status": status, "reference": format!("order_{id}"), "createdAt": Timestamp::now()});
        self.reply(id, json!({"data": job}));
    }

    pub fn reply(&self, id: &str, reply: Value) {
        self.data.lock().insert(id.into(), reply);
    }
}

pub struct Listed {
    id: String,
    kind: String,
    created: i64,
    json: String,
}

/// Holds its events oldest first.
pub type Events = Mock<Vec<Listed>>;

impl Events {
    pub fn stripe() -> Self {
        Self::serving(|events, request| {
            let query = Query::of(request, "/v1/events");
            let window = query.number("created[gte]", 0)..=query.number("created[lte]", i64::MAX);
            let types = query.all("types[]");
            let wanted = |event: &&Listed| {
                window.contains(&event.created) && (types.is_empty() || types.contains(&&*event.kind))
            };
            let newest_first: Vec<_> = events.iter().rev().filter(wanted).collect();
            let after = query.all("starting_after").pop();
            let start = after.map_or(0, |id| newest_first.iter().position(|event| event.id == id).unwrap() + 1);
            let (data, has_more) = page(&newest_first[start..], query.number("limit", 10));
            let list =
                format!(r#"{{"object": "list", "data": [{data}], "has_more": {has_more}, "url": "/v1/events"}}"#);
            refusal(request, &format!("Bearer {API_KEY}")).unwrap_or_else(|| json_reply(200, list))
        })
    }

    pub fn omise() -> Self {
        Self::serving(|events, request| {
            let query = Query::of(request, "/events");
            let time = |name| query.all(name)[0].parse::<Timestamp>().unwrap().as_second();
            let found: Vec<_> =
                events.iter().filter(|event| (time("from")..=time("to")).contains(&event.created)).collect();
            let offset = query.number("offset", 0);
            let (data, _) = page(&found[offset as usize..], query.number("limit", 20));
            let list =
                format!(r#"{{"object": "list", "offset": {offset}, "total": {}, "data": [{data}]}}"#, found.len());
            let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{API_KEY}:")));
            refusal(request, &basic).unwrap_or_else(|| json_reply(200, list))
        })
    }

    /// Gives the event's bytes, which no JSON library would write again. They have both providers' fields.
    pub fn add(&self, id: &str, kind: &str, created: i64) -> String {
        let iso = Timestamp::from_second(created).unwrap();
        let json = format!(
            "{{\n\t\"id\": \"{id}\", \"type\": \"{kind}\", \"key\": \"{kind}\", \"created\": {created}, \"created_at\": \"{iso}\",\n\
             \t\"data\": {{\"id\": \"ch_1\", \"object\": {{\"id\": \"ch_1\", \"amount\": 10.50, \"url\": \"a\\/b\"}}}}\n}}"
        );
        self.data.lock().push(Listed { id: id.into(), kind: kind.into(), created, json: json.clone() });
        json
    }
}

fn page(events: &[&Listed], limit: i64) -> (String, bool) {
    assert!((1..=100).contains(&limit));
    let shown: Vec<_> = events.iter().take(limit as usize).map(|event| &*event.json).collect();
    (shown.join(","), shown.len() < events.len())
}

pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn of(request: &Request, path: &str) -> Self {
        let query = request.target.strip_prefix(path).and_then(|rest| rest.strip_prefix('?')).unwrap();
        Self(form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    pub fn number(&self, name: &str, default: i64) -> i64 {
        self.all(name).pop().map_or(default, |text| text.parse().unwrap())
    }

    fn all(&self, name: &str) -> Vec<&str> {
        self.0.iter().filter(|(found, _)| found == name).map(|(_, value)| &**value).collect()
    }
}
