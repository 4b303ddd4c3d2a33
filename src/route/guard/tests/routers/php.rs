//! nginx and PHP, as far as routers depend on them. Decoded text has one `char` for each byte.

pub struct Sent<'a> {
    pub target: &'a str,
    pub form: &'a str,
}

impl<'a> Sent<'a> {
    pub fn new(request: &'a str) -> Self {
        let (target, form) = request.split_once("<<").unwrap_or((request, ""));
        Self { target, form }
    }

    /// As it was sent.
    pub fn path(&self) -> &'a str {
        before(self.target, '?')
    }

    pub fn query(&self) -> &'a str {
        self.target.split_once('?').map_or("", |(_, query)| query)
    }

    pub fn get(&self, key: &str) -> Option<String> {
        last_value(self.query(), |name| name == key)
    }

    pub fn post(&self, key: &str) -> Option<String> {
        last_value(self.form, |name| name == key)
    }

    /// The script that runs and its `PATH_INFO`, or None if the server refuses the path. What is no script goes to
    /// `/index.php`.
    pub fn script(&self) -> Option<(String, String)> {
        let decoded = raw_url_decode(self.path());
        let mut segments = Vec::new();
        for segment in decoded.split('/') {
            match segment {
                "" | "." => {}
                ".." => _ = segments.pop()?,
                _ if segment.contains('\0') => return None,
                _ => segments.push(segment),
            }
        }
        let join = |segments: &[&str]| segments.iter().flat_map(|segment| ["/", segment]).collect::<String>();
        let final_slash = if decoded.ends_with('/') { "/" } else { "" };
        Some(match segments.iter().position(|segment| segment.ends_with(".php")) {
            Some(at) => (join(&segments[..=at]), join(&segments[at + 1..]) + final_slash),
            None => ("/index.php".into(), String::new()),
        })
    }

    /// `PATH_INFO`, if the front controller is what runs.
    pub fn front_controller(&self) -> Option<String> {
        self.script().filter(|(script, _)| script == "/index.php").map(|(_, info)| info)
    }
}

pub fn last_value(pairs: &str, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
    pairs.rsplit('&').find_map(|pair| {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let key = before(&url_decode(key), '\0').trim_start_matches(' ').replace([' ', '.'], "_");
        is_wanted(&key).then(|| url_decode(value))
    })
}

pub fn before(text: &str, end: char) -> &str {
    text.split(end).next().unwrap()
}

pub fn raw_url_decode(text: &str) -> String {
    percent_encoding::percent_decode(&bytes(text)).map(char::from).collect()
}

pub fn url_decode(text: &str) -> String {
    raw_url_decode(&text.replace('+', " "))
}

pub fn is_utf8(text: &str) -> bool {
    String::from_utf8(bytes(text)).is_ok()
}

pub fn is_empty(text: &str) -> bool {
    text.is_empty() || text == "0"
}

pub fn trim(text: &str) -> &str {
    text.trim_matches([' ', '\t', '\n', '\r', '\0', '\x0b'])
}

/// Deletes all but ASCII letters, digits and `others`.
pub fn keep(text: &str, others: &str) -> String {
    text.chars().filter(|&it| it.is_ascii_alphanumeric() || others.contains(it)).collect()
}

pub fn strip_slashes(text: &str) -> String {
    let mut chars = text.chars();
    std::iter::from_fn(|| chars.next().and_then(|it| if it == '\\' { chars.next() } else { Some(it) })).collect()
}

fn bytes(text: &str) -> Vec<u8> {
    text.chars().map(|it| it as u8).collect()
}
