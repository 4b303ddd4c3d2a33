//! Reads the settings that a PHP plugin has stored with `serialize`.

use std::collections::HashMap;

/// The members of a serialized array whose keys and values are strings. None if it is no such array.
pub fn string_members(serialized: &str) -> Option<HashMap<&str, &str>> {
    let (_, mut rest) = serialized.strip_prefix("a:")?.split_once(":{")?;
    let mut members = HashMap::new();
    while !rest.starts_with('}') {
        let key = take_value(&mut rest)?;
        let value = take_value(&mut rest)?;
        members.extend(key.zip(value));
    }
    Some(members)
}

/// Moves past one value, and gives its text if it is a string. Nesting is counted, so that none is too deep.
fn take_value<'a>(rest: &mut &'a str) -> Option<Option<&'a str>> {
    let mut depth = 0_usize;
    loop {
        let mut string = None;
        match rest.as_bytes().first()? {
            b's' => {
                string = Some(take_counted(rest)?);
                *rest = rest.strip_prefix(';')?;
            }
            b'a' | b'O' => {
                *rest = rest.split_once('{')?.1;
                depth += 1;
            }
            b'}' => {
                *rest = &rest[1..];
                depth = depth.checked_sub(1)?;
            }
            b'i' | b'd' | b'b' | b'N' | b'r' | b'R' | b'E' => *rest = rest.split_once(';')?.1,
            _ => return None,
        }
        if depth == 0 {
            return Some(string);
        }
    }
}

/// Moves past `s:5:"hello"`. The length is in bytes, and nothing in the text is escaped.
fn take_counted<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let (length, after) = rest.strip_prefix("s:")?.split_once(":\"")?;
    let (text, after) = after.split_at_checked(length.parse().ok()?)?;
    *rest = after.strip_prefix('"')?;
    Some(text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn string(text: &str) -> String {
        format!("s:{}:\"{text}\";", text.len())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_the_outer_strings_are_read_whatever_they_hold(title in r#"[as:;{}"1ก]{0,16}"#, cut in 0..200_usize) {
            let nested = format!(r#"a:2:{{{}{}i:0;O:8:"stdClass":1:{{{}N;}}}}"#, string("key"), string(&title), string("x"));
            let members = [string("title"), string(&title), string("data"), nested, string("n"), "d:0.5;".into()];
            let whole = format!("a:4:{{{}{}{}}}", members.concat(), string("key"), string("outer"));
            prop_assert_eq!(string_members(&whole), Some([("title", &*title), ("key", "outer")].into()));
            prop_assert_eq!(string_members(&whole[..whole.floor_char_boundary(cut.min(whole.len() - 1))]), None);
        }
    }
}
