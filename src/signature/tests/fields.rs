//! Our reading of forms, against a plain model of PHP's.

use std::collections::HashMap;

use super::*;
use crate::form::{FORM, unescape};

const SIGNED: [&str; 2] = ["order_id", "a_b"];

fn form(body: &str, query: &str) -> Request {
    Request { query: Some(query.into()), ..request(&[("Content-Type", FORM)], body) }
}

/// `$_REQUEST`, in which the last of a name counts. An array is None.
fn as_php_reads(query: &str, body: &str) -> HashMap<String, Option<String>> {
    let pairs = [query, body].into_iter().flat_map(|text| form_urlencoded::parse(text.as_bytes()));
    let read = pairs.map(|(name, value)| {
        let name = name.split('\0').next().unwrap().trim_start_matches(' ');
        let array = name.split_once('[').filter(|(_, rest)| rest.contains(']')).map(|(array, _)| array);
        (array.unwrap_or(name).replace(['.', ' ', '['], "_"), array.is_none().then(|| value.into()))
    });
    read.collect()
}

proptest! {
    #![proptest_config(seeded(1024))]

    #[test]
    fn whatever_is_added_to_a_form_that_still_verifies_leaves_php_the_signed_values(
        added in prop::array::uniform3("((\\+|%20)?(order|a|x)(_|\\.|\\+|\\[|%5F|%2e)(id|b)(\\[\\]|\\[1\\]|%00z|\\])?(=7)?)?"),
        only in select(&["[order_id, a_b]", "'order*'"]),
    ) {
        let scheme = scheme(&format!("{{from: form.sig, fields: {{of: form, only: {only}}}}}"));
        let genuine = signed(&scheme, "k", form("order_id=1", ""), NOW);
        prop_assert_eq!(check(&scheme, "k", &genuine, NOW), Ok(()));
        let genuine = str::from_utf8(&genuine.body).unwrap();
        let body = [&added[0], genuine, &added[1]].join("&");
        if check(&scheme, "k", &form(&body, &added[2]), NOW).is_ok() {
            let value = |fields: &HashMap<_, Option<String>>, name| fields.get(name).cloned().unwrap_or(Some(String::new()));
            for name in SIGNED.into_iter().filter(|name| only.contains(&name[..3])) {
                prop_assert_eq!(value(&as_php_reads(&added[2], &body), name), value(&as_php_reads("", genuine), name));
            }
        }
    }

    #[test]
    fn a_value_is_unescaped_as_a_library_does_it(text in "([%+]|[0-9a-gA-G]|ก){0,12}") {
        let spaced = text.replace('+', " ");
        prop_assert_eq!(unescape(text.as_bytes()), Vec::from_iter(percent_encoding::percent_decode_str(&spaced)));
    }

    #[test]
    fn signing_changes_nothing_but_the_signature(before in "([a-c]=[a-z%+]{0,4}&)?", after in "(&[d-f](=[a-z%+]{0,4})?)?") {
        let scheme = scheme("{from: form.sig, encoding: base64, fields: {of: form, each: '{name}={value|urlencode}'}}");
        let request = signed(&scheme, "k", form(&format!("{before}sig=old{after}"), ""), NOW);
        prop_assert_eq!(check(&scheme, "k", &request, NOW), Ok(()));
        let body = str::from_utf8(&request.body).unwrap();
        prop_assert!(body.starts_with(&format!("{before}sig=")) && body.ends_with(&format!("%3D{after}")), "{}", body);
    }
}
