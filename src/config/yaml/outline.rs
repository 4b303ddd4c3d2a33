//! Finds the line of a setting, for a problem that shows only after parsing.

use std::iter;

use serde_saphyr::granit_parser::{Event, Parser, Span};

/// A key or a list's item, with the keys or items that it holds.
#[derive(Default)]
pub struct Outline {
    /// The key, or the item's index.
    name: String,
    line: usize,
    children: Vec<Self>,
}

impl Outline {
    pub fn of(text: &str) -> Self {
        Self::read(&mut Parser::new_from_str(text).map_while(Result::ok)).unwrap_or_default()
    }

    /// The line of a dotted path such as `routes.0.dedupe`, or of as much of it as the text has.
    pub fn line_of(&self, path: &str) -> Option<usize> {
        let (step, rest) = path.split_once('.').unwrap_or((path, ""));
        let child = self.children.iter().find(|child| child.name == step)?;
        child.line_of(rest).or(Some(child.line))
    }

    /// Reads the next node. None at the end of the list or the map that holds it.
    fn read<'a>(events: &mut impl Iterator<Item = (Event<'a>, Span)>) -> Option<Self> {
        let (event, span) = events.next()?;
        let mut node = Self { line: span.start.line(), ..Self::default() };
        match event {
            Event::StreamStart { .. } | Event::DocumentStart { .. } => return Self::read(events),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return None,
            Event::Scalar { value, .. } => node.name = value.into(),
            Event::SequenceStart { .. } => {
                let item = |index: usize| Some(Self { name: index.to_string(), ..Self::read(events)? });
                node.children = (0..).map_while(item).collect();
            }
            Event::MappingStart { .. } => {
                let entry =
                    || Self::read(events).and_then(|key| Some(Self { children: Self::read(events)?.children, ..key }));
                node.children = iter::from_fn(entry).collect();
            }
            _ => {}
        }
        Some(node)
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
            assert_eq!(Outline::of(text).line_of(key), line, "{key}");
        }
    }
}
