//! Finds the line of a key. The YAML reader tells positions only in errors, so this causes one there.

use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

const FOUND: &str = "found the wanted key";

/// The line of a dotted path such as `routes.0.dedupe`, or of as much of it as the text has.
pub fn line_of(text: &str, key: &str) -> Option<usize> {
    let steps: Vec<_> = key.split('.').collect();
    (1..=steps.len()).rev().find_map(|depth| {
        let error = Seek(&steps[..depth]).deserialize(serde_yaml::Deserializer::from_str(text)).err()?;
        error.location().filter(|_| error.to_string().contains(FOUND)).map(|at| at.line())
    })
}

/// Follows the steps, and fails where they end.
struct Seek<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_empty() { FOUND } else { "more steps" })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let [step, rest @ ..] = self.0 else { return Err(de::Error::custom(FOUND)) };
        while let Some(is_wanted) = map.next_key_seed(Key { wanted: step, is_last: rest.is_empty() })? {
            if is_wanted { map.next_value_seed(Seek(rest))? } else { _ = map.next_value::<IgnoredAny>()? }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let [step, rest @ ..] = self.0 else { return Err(de::Error::custom(FOUND)) };
        let Ok(index) = step.parse::<usize>() else { return Ok(()) };
        for _ in 0..index {
            items.next_element::<IgnoredAny>()?;
        }
        items.next_element_seed(Seek(rest)).map(drop)
    }
}

/// Tells whether a key is the wanted one. The last step fails on the key, whose value may start lower.
struct Key<'a> {
    wanted: &'a str,
    is_last: bool,
}

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = bool;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<bool, E> {
        if key == self.wanted && self.is_last { Err(E::custom(FOUND)) } else { Ok(key == self.wanted) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_or_else_the_nearest_one_around_it() {
        let text =
            "a: 1\n# note\nroutes:\n  - name: x\n\n  - name: y\n    secrets:\n      - {env: A}\n      - b\nz: 2\n";
        for (key, line) in [
            ("a", Some(1)),
            ("z", Some(10)),
            ("routes", Some(3)),
            ("routes.0", Some(4)),
            ("routes.1.secrets", Some(7)),
            ("routes.1.secrets.0.env", Some(8)),
            ("routes.1.secrets.1", Some(9)),
            ("routes.1.dedupe.keep", Some(6)),
            ("routes.7.name", Some(3)),
            ("a.b", Some(1)),
            ("alerts.to", None),
        ] {
            assert_eq!(line_of(text, key), line, "{key}");
        }
    }
}
