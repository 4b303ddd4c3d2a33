//! The entry points of the targets in `fuzz/`. Each panics if its parser breaks the property that it states.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use serde_json::Value;

use crate::event::{Request, Time};
use crate::route::guard::{BodyScanner, Guard, GuardSettings, RouteUrls, Verdict};
use crate::route::select::{Content, FieldReader, Selector};
pub use crate::server::fuzz::heads;
use crate::setting::Problems;
use crate::signature::{Scheme, SchemeContext};
pub use crate::store::embedded::fuzz::frames;

/// The first line, and the rest.
pub(crate) fn split_line(input: &[u8]) -> (&[u8], &[u8]) {
    memchr::memchr(b'\n', input).map_or((input, &[]), |at| (&input[..at], &input[at + 1..]))
}

/// A form or JSON gets one verdict however it is split, and a readable one is handed on whole.
/// The input is a chunk size in one byte, a line with the `Content-Type`, and the body.
pub fn multipart(input: &[u8]) {
    static GUARD: LazyLock<Arc<Guard>> = LazyLock::new(|| {
        let problems = &mut Problems::default();
        let also: Vec<_> = crate::setting::yaml::from_str("[{body.a.0: hit}, {body.b: '*'}]").unwrap();
        let routes = [("/?k=hit", &also[..]), ("/?wc-api=pay", &[])];
        let urls =
            routes.map(|(path, also)| RouteUrls::new(GuardSettings { path, also, ..Default::default() }, problems));
        Guard::new(&urls, problems)
    });
    let [size, input @ ..] = input else { return };
    let (content_type, body) = split_line(input);
    let Ok(request) = http::Request::post("/").header("content-type", content_type).body(()) else { return };
    let verdict = |size: usize| -> Option<Verdict> {
        let mut form = BodyScanner::new(GUARD.inspect(&request, true)?, request.headers()).ok()??;
        let mut passed = Vec::new();
        for chunk in body.chunks(size) {
            passed.extend_from_slice(&form.read(chunk, false).ok()?);
        }
        passed.extend_from_slice(&form.read(b"", true).ok()?);
        assert_eq!(passed, body);
        Some(form.inspection.verdict())
    };
    // The pending bytes are scanned again for each chunk, so tiny chunks of a long body would only be slow.
    assert_eq!(verdict(usize::from(*size) + 1 + body.len() / 64), verdict(usize::MAX));
}

/// Selectors read from valid JSON what serde_json's tree holds at their paths. The input is the body.
pub fn json(input: &[u8]) {
    let paths = ["a", "a.b", "a.0", "b.a.b", "b.1.a", "0.a"];
    let selectors = paths.map(|path| format!("body.{path}").parse::<Selector>().unwrap());
    let request = Request { body: Bytes::copy_from_slice(input), ..Request::default() };
    let reader = FieldReader::new(&selectors);
    let content = Content::of(&request);
    let fields = reader.read(&content);
    let texts = selectors.each_ref().map(|selector| fields.text(selector));
    let Ok(tree) = serde_json::from_slice::<Value>(input) else { return };
    for (path, text) in paths.iter().zip(texts) {
        match tree.pointer(&format!("/{}", path.replace('.', "/"))) {
            Some(Value::String(want)) if !want.trim().is_empty() => assert_eq!(text.unwrap(), *want, "{path}"),
            Some(want @ (Value::Number(_) | Value::Bool(_))) => {
                assert_eq!(text.unwrap().parse::<Value>().unwrap(), *want, "{path}");
            }
            _ => assert_eq!(text, None, "{path}"),
        }
    }
}

/// A request verifies only once it is signed, and then only with that secret and that body.
/// The input is a scheme's number in one byte, a line with up to three header values between `|`, and the body.
pub fn signature(input: &[u8]) {
    static SCHEMES: LazyLock<[Scheme; 4]> = LazyLock::new(|| {
        [
            "{header: X-Proof, prefix: v1=, timestamp: t=}",
            "{header: X-Proof, prefix: 'v1,', encoding: base64, timestamp: {header: X-Time, unit: milliseconds}}",
            "{header: X-Proof, prefix: ['h1=', ''], separator: ';', timestamp: {header: X-Time, unit: iso8601}}",
            "{header: X-Proof, encoding: base64url, algorithm: hmac-sha1}",
        ]
        .map(|yaml| {
            Scheme::new(
                vec![crate::setting::yaml::from_str(yaml).unwrap()],
                SchemeContext::default(),
                &mut Problems::default(),
            )
            .unwrap()
        })
    });
    let [number, input @ ..] = input else { return };
    let scheme = &SCHEMES[usize::from(*number) % SCHEMES.len()];
    let [own, other] = ["own", "other"].map(|secret| [scheme.key("SECRET".into(), secret.into()).unwrap()]);
    let (values, body) = split_line(input);
    let headers = ["X-Proof", "X-Time", "x-proof"].into_iter().zip(values.split(|&byte| byte == b'|')).collect();
    let mut request = Request { headers, body: Bytes::copy_from_slice(body), ..Request::default() };
    assert!(scheme.verify(&own, &request).is_err());
    scheme.sign(&own[0], &own, &mut request, Time::from_seconds(1_800_000_000));
    assert!(scheme.verify(&own, &request).is_ok());
    assert!(scheme.verify(&other, &request).is_err());
    request.body = [body, b" "].concat().into();
    assert!(scheme.verify(&own, &request).is_err());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kept_input_passes_its_target() {
        let targets = [
            ("frames", frames as fn(&[u8])),
            ("heads", heads),
            ("json", json),
            ("multipart", multipart),
            ("signature", signature),
        ];
        for (name, target) in targets {
            for file in std::fs::read_dir(format!("{}/fuzz/inputs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
                let path = file.unwrap().path();
                println!("{}", path.display());
                target(&std::fs::read(path).unwrap());
            }
        }
    }
}
