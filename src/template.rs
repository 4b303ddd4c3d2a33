//! Text with `{placeholders}`: the one syntax for every setting that tollhook fills in.
//!
//! A placeholder is a `{`, a name that starts with a letter, and a `}`. Any other brace is text, so JSON needs no
//! escaping, and `{{a}}` is the text `{a}`. Each setting has its own type of placeholder, `P`, and says how its values are written. A template is
//! parsed before any value is seen, so a brace in a value is never taken for a placeholder.

use std::borrow::Cow;
use std::convert::Infallible;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::IgnoredAny;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template<P>(Vec<TemplatePart<P>>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum TemplatePart<P> {
    Text(String),
    Placeholder(P),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Braces {
    Plain,
    /// Two stand for one.
    Doubled,
}

/// JSON in which a placeholder stands for a whole value, or for a part of a string.
#[derive(Clone, Debug)]
pub struct JsonTemplate<P>(Template<P>);

impl<P> Template<P> {
    /// `placeholder` reads each name, and words the error for one that it does not know.
    pub fn strict(text: &str, placeholder: impl Fn(&str) -> Result<P, String>) -> Result<Self, String> {
        Self::parse(text, Braces::Doubled, |name| placeholder(name.ok_or("a `{` is never closed")?).map(Some))
    }

    /// For text that may have braces of its own: all but the placeholders that `P` knows stays as it is.
    pub fn lenient(text: &str) -> Self
    where
        P: FromStr,
    {
        let known = |name: Option<&str>| Ok::<_, Infallible>(name.and_then(|name| name.parse().ok()));
        let Ok(template) = Self::parse(text, Braces::Plain, known);
        template
    }

    /// `placeholder` is given each name, or None if no `}` follows. Where it returns None, the brace is text.
    fn parse<E>(
        text: &str,
        braces: Braces,
        placeholder: impl Fn(Option<&str>) -> Result<Option<P>, E>,
    ) -> Result<Self, E> {
        let mut parts = Vec::new();
        let mut literal = String::new();
        // JSON has `}}` of its own, so one is halved only where it closes a `{{`.
        let mut open_doubles = 0;
        let mut rest = text;
        while let Some(first) = rest.chars().next() {
            rest = &rest[first.len_utf8()..];
            if braces == Braces::Doubled
                && rest.starts_with(first)
                && (first == '{' || first == '}' && open_doubles > 0)
            {
                open_doubles += if first == '{' { 1 } else { -1 };
                rest = &rest[1..];
            } else if first == '{' && rest.trim_start().starts_with(char::is_alphabetic) {
                let closed = rest.split_once('}');
                if let Some((found, (_, after))) = placeholder(closed.map(|(name, _)| name.trim()))?.zip(closed) {
                    parts.extend([TemplatePart::Text(std::mem::take(&mut literal)), TemplatePart::Placeholder(found)]);
                    rest = after;
                    continue;
                }
            }
            literal.push(first);
        }
        parts.push(TemplatePart::Text(literal));
        parts.retain(|part| !matches!(part, TemplatePart::Text(text) if text.is_empty()));
        Ok(Self(parts))
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &P> {
        self.0.iter().filter_map(|part| if let TemplatePart::Placeholder(found) = part { Some(found) } else { None })
    }

    /// The filled text as bytes, in pieces, so that a large value need not be copied.
    pub fn pieces<'a>(&'a self, value: impl Fn(&'a P) -> Cow<'a, [u8]>) -> impl Iterator<Item = Cow<'a, [u8]>> {
        self.try_pieces(move |found| Ok::<_, Infallible>(value(found))).flatten()
    }

    /// Like [`Self::pieces`], for values that may be refused.
    pub fn try_pieces<'a, E>(
        &'a self,
        value: impl Fn(&'a P) -> Result<Cow<'a, [u8]>, E>,
    ) -> impl Iterator<Item = Result<Cow<'a, [u8]>, E>> {
        self.0.iter().map(move |part| match part {
            TemplatePart::Text(text) => Ok(text.as_bytes().into()),
            TemplatePart::Placeholder(found) => value(found),
        })
    }

    /// `value` must escape what it returns, for the place that the text goes to.
    pub fn fill(&self, value: impl Fn(&P) -> String) -> String {
        self.pieces(|found| value(found).into_bytes().into())
            .map(|it| String::from_utf8_lossy(&it).into_owned())
            .collect()
    }
}

impl<P> JsonTemplate<P> {
    /// Like [`Template::strict`]. The text must be JSON once it is filled.
    pub fn strict(text: &str, placeholder: impl Fn(&str) -> Result<P, String>) -> Result<Self, String> {
        let template = Self(Template::strict(text.trim(), placeholder)?);
        let sample = template.fill(|_| r#""""#.into());
        serde_json::from_str::<IgnoredAny>(&sample).map_err(|error| format!("this does not make JSON: {error}"))?;
        Ok(template)
    }

    pub fn as_text(&self) -> &Template<P> {
        &self.0
    }

    /// Like [`Template::lenient`].
    pub fn lenient(text: &str) -> Self
    where
        P: FromStr,
    {
        Self(Template::lenient(text))
    }

    /// `json` gives each value as JSON, whose bytes are kept. Within a string, null is empty and all else is its text.
    pub fn fill(&self, json: impl Fn(&P) -> String) -> String {
        let mut filled = String::new();
        let mut in_string = false;
        for part in &self.0.0 {
            match part {
                TemplatePart::Text(text) => {
                    in_string ^= text.replace(r"\\", "").replace(r#"\""#, "").matches('"').count() % 2 == 1;
                    filled += text;
                }
                TemplatePart::Placeholder(found) if in_string => filled += &string_content(json(found)),
                TemplatePart::Placeholder(found) => filled += &json(found),
            }
        }
        filled
    }
}

/// A value that is safe anywhere in a URL's path or query, and in a header.
pub fn url_escaped(value: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(value, ESCAPED).to_string()
}

fn string_content(json: String) -> String {
    let quoted = match json.as_str() {
        "null" => return String::new(),
        string if string.starts_with('"') => json,
        other => serde_json::Value::from(other).to_string(),
    };
    quoted[1..quoted.len() - 1].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug)]
    struct Id;

    impl FromStr for Id {
        type Err = String;

        fn from_str(name: &str) -> Result<Self, String> {
            if name == "id" { Ok(Self) } else { Err(format!("no {name}")) }
        }
    }

    #[test]
    fn an_unknown_name_is_refused_or_left_as_text() {
        for (text, strict, lenient) in [
            ("a{id}{ id }ก", Ok("a<{id}><{id}>ก"), "a<{id}><{id}>ก"),
            (r#"{"a":{"b":{id}}}{}{1}"#, Ok(r#"{"a":{"b":<{id}>}}{}{1}"#), r#"{"a":{"b":<{id}>}}{}{1}"#),
            ("{{id}}{{{id}}}}}", Ok("{id}{<{id}>}}}"), "{<{id}>}{{<{id}>}}}}"),
            ("{ok:{id}}", Err("no ok:{id"), "{ok:<{id}>}"),
            ("{id}{id", Err("a `{` is never closed"), "<{id}>{id"),
        ] {
            let fill = |template: Template<Id>| template.fill(|Id| "<{id}>".into());
            assert_eq!(
                Template::strict(text, str::parse).map(fill),
                strict.map(String::from).map_err(String::from),
                "{text}"
            );
            assert_eq!(fill(Template::lenient(text)), lenient, "{text}");
        }
    }

    #[test]
    fn json_knows_where_its_strings_end() {
        let template = JsonTemplate::strict(r#"["\\",{id},"\\\"{id}",{id}]"#, Id::from_str).unwrap();
        assert_eq!(template.fill(|Id| r#"["a"]"#.into()), r#"["\\",["a"],"\\\"[\"a\"]",["a"]]"#);
    }
}
