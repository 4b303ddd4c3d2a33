//! Refuses a config that is too large to read. The YAML reader has no limits that come early enough:
//! it scans the whole text first, in a time that grows with the square of the nesting, and it copies
//! what an alias stands for each time.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor};

use crate::setting::MAX_FILE;

/// The settings go less than ten deep.
const MAX_DEPTH: usize = 64;
/// Enough for ten thousand routes.
const MAX_VALUES: usize = 250_000;
/// The reader compares each with all before it, and a config has no use for any.
const MAX_DIRECTIVES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Excess {
    #[error("lists and keys are nested more than {MAX_DEPTH} deep here; check the brackets and dashes")]
    Depth,
    #[error("the config has more than {MAX_VALUES} keys and values, counting those that aliases repeat")]
    Values,
    #[error("the config is larger than 4 MiB with its aliases written out")]
    Size,
    #[error("aliases of aliases make the config over 100 times as large as it is written")]
    Repetition,
    #[error("the config has more than {MAX_DIRECTIVES} lines that start with %; remove them")]
    Directives,
}

/// An error has the line, if there is one to blame. Any other fault is left for the reader to name.
pub fn check(text: &str) -> Result<(), (Option<usize>, Excess)> {
    check_punctuation(text).map_err(|(line, excess)| (Some(line), excess))?;
    let tally = Tally::default();
    let outcome = Node { tally: &tally, depth: 0 }.deserialize(serde_yaml::Deserializer::from_str(text));
    let Err(error) = outcome else { return Ok(()) };
    // The reader does limit aliases of aliases, and tells only in words.
    let is_repetitive = error.to_string().contains("repetition limit");
    let excess = tally.excess.get().or(is_repetitive.then_some(Excess::Repetition));
    excess.map_or(Ok(()), |excess| Err((error.location().map(|at| at.line()), excess)))
}

/// Judges by the marks outside comments and quotes. That is only an estimate, which a block of text
/// with stray brackets can put off by a few; the limits leave room for it.
fn check_punctuation(text: &str) -> Result<(), (usize, Excess)> {
    let (mut brackets, mut values, mut directives) = (0_usize, 0, 0);
    for (line, number) in text.lines().zip(1..) {
        directives += usize::from(line.starts_with('%'));
        let (mut dashes, mut quote, mut previous) = (0, None, b' ');
        // A quote opens only where a value can begin; elsewhere it is a plain character.
        let mut expects_value = true;
        let mut bytes = line.bytes();
        while let Some(byte) = bytes.next() {
            let is_alone = || bytes.clone().next().is_none_or(|next| next.is_ascii_whitespace());
            match (quote, byte) {
                (Some(b'"'), b'\\') => _ = bytes.next(),
                (Some(open), _) => quote = quote.filter(|_| byte != open),
                (None, b'"' | b'\'') if expects_value => quote = Some(byte),
                (None, b'#') if previous.is_ascii_whitespace() => break,
                (None, b'[' | b'{') => (brackets, values) = (brackets + 1, values + 1),
                (None, b']' | b'}') => brackets = brackets.saturating_sub(1),
                (None, b'-' | b'?' | b':') if is_alone() => {
                    dashes += usize::from(previous.is_ascii_whitespace() && brackets == 0);
                    values += 1;
                }
                (None, b',') => values += 1,
                _ => {}
            }
            if brackets + dashes > MAX_DEPTH {
                return Err((number, Excess::Depth));
            }
            previous = byte;
            // A doubled `'` stands for one, and the text goes on.
            expects_value = b"[{,:-?'".contains(&byte) || expects_value && byte.is_ascii_whitespace();
        }
        if values > MAX_VALUES {
            return Err((number, Excess::Values));
        }
        if directives > MAX_DIRECTIVES {
            return Err((number, Excess::Directives));
        }
    }
    Ok(())
}

#[derive(Default)]
struct Tally {
    values: Cell<usize>,
    bytes: Cell<usize>,
    excess: Cell<Option<Excess>>,
}

/// Counts a value and all that is in it, as the reader hands them out.
#[derive(Clone, Copy)]
struct Node<'a> {
    tally: &'a Tally,
    depth: usize,
}

impl Node<'_> {
    /// Gives the node for what this one holds.
    fn count<E: de::Error>(self, length: usize) -> Result<Self, E> {
        let Tally { values, bytes, excess } = self.tally;
        values.update(|values| values + 1);
        bytes.update(|bytes| bytes + length);
        let limits = [
            (self.depth > MAX_DEPTH, Excess::Depth),
            (values.get() > MAX_VALUES, Excess::Values),
            (bytes.get() > MAX_FILE, Excess::Size),
        ];
        excess.set(limits.into_iter().find_map(|(is_passed, excess)| is_passed.then_some(excess)));
        excess.get().map_or(Ok(Self { depth: self.depth + 1, ..self }), |excess| Err(E::custom(excess)))
    }
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! count_scalars {
    ($($method:ident($($kind:ty)?)),*) => {$(
        fn $method<E: de::Error>(self $(, _: $kind)?) -> Result<(), E> {
            self.count(0).map(drop)
        }
    )*};
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    count_scalars!(visit_unit(), visit_bool(bool), visit_f64(f64));
    count_scalars!(visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128));

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.count(text.len()).map(drop)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let inner = self.count(0)?;
        while items.next_element_seed(inner)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let inner = self.count(0)?;
        while map.next_entry_seed(inner, inner)?.is_some() {}
        Ok(())
    }

    /// A value with a `!tag`.
    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<(), A::Error> {
        tagged.variant_seed(self)?.1.newtype_variant_seed(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nesting_is_refused_just_past_the_limit() {
        let stairs = |depth| (0..depth).map(|step| format!("{}a:\n", " ".repeat(step))).collect();
        let forms: [&dyn Fn(usize) -> String; 3] =
            [&|depth| "[".repeat(depth) + &"]".repeat(depth), &|depth| "- ".repeat(depth), &stairs];
        for nested in forms {
            assert_eq!(check(&nested(MAX_DEPTH)), Ok(()));
            assert!(matches!(check(&nested(MAX_DEPTH + 1)), Err((Some(_), Excess::Depth))), "{}", nested(2));
        }
    }

    #[test]
    fn a_quote_inside_a_plain_value_hides_no_brackets() {
        assert_eq!(check_punctuation(&format!("a: [b \", {}", "[".repeat(100))), Err((1, Excess::Depth)));
    }

    #[test]
    fn marks_in_comments_and_quotes_are_text() {
        let marks = "[{ - ? ".repeat(100);
        for line in [
            format!("# {marks}"),
            format!("a: b # {marks}"),
            format!("a: 'it''s {marks}'"),
            format!(r#"a: ["\"{marks}"]"#),
            format!("a: it's # {marks}"),
        ] {
            assert_eq!(check(&line), Ok(()), "{line}");
        }
    }
}
