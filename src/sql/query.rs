//! A query as the user wrote it, with `?` for its parameter.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    MySql,
    Postgres,
}

/// One SELECT.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SqlQuery {
    /// The text before, between and after the parameters, without comments.
    pieces: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadQuery {
    #[error("tollhook only reads; write one query that starts with SELECT or WITH")]
    NotSelect,
    #[error("write one query; this has more after a `;`")]
    Several,
    #[error("a quote or a comment in the query is never closed")]
    Unclosed,
    #[error("the query has no `?`; write one, without quotes, where the order's id goes, as in `WHERE id = ?`")]
    NoParameter,
    #[error("this query is given no value, so it cannot have a `?`")]
    Parameter,
}

impl SqlQuery {
    /// A query in which each `?` stands for an id.
    pub fn by_id(text: &str, dialect: Dialect) -> Result<Self, BadQuery> {
        Some(Self::parse(text, dialect)?).filter(|query| query.parameters() > 0).ok_or(BadQuery::NoParameter)
    }

    pub fn without_parameters(text: &str, dialect: Dialect) -> Result<Self, BadQuery> {
        Some(Self::parse(text, dialect)?).filter(|query| query.parameters() == 0).ok_or(BadQuery::Parameter)
    }

    pub(super) fn parameters(&self) -> usize {
        self.pieces.len() - 1
    }

    /// The query with `mark(1)`, `mark(2)` and so on in place of its parameters.
    pub fn text(&self, mark: impl Fn(usize) -> String) -> String {
        let rest = self.pieces.iter().enumerate().skip(1);
        rest.fold(self.pieces[0].clone(), |text, (number, piece)| text + &mark(number) + piece)
    }

    fn parse(text: &str, dialect: Dialect) -> Result<Self, BadQuery> {
        let mut pieces = Vec::new();
        let mut piece = String::new();
        let mut has_ended = false;
        let mut rest = text;
        while !rest.is_empty() {
            let length = token_length(rest, dialect).ok_or(BadQuery::Unclosed)?;
            let token;
            (token, rest) = rest.split_at(length);
            match token {
                _ if token.trim().is_empty() || is_comment(token, dialect) => piece.push(' '),
                ";" => has_ended = true,
                _ if has_ended => return Err(BadQuery::Several),
                "?" => pieces.push(std::mem::take(&mut piece)),
                // As in JDBC, this is how PostgreSQL's own `?` operators are written.
                "??" => piece.push('?'),
                _ => piece.push_str(token),
            }
        }
        pieces.push(piece);
        let first_word = pieces[0].trim_start_matches([' ', '(']).split(|c: char| !c.is_alphabetic()).next();
        let is_select = first_word.is_some_and(|word| ["select", "with"].contains(&&*word.to_lowercase()));
        if is_select { Ok(Self { pieces }) } else { Err(BadQuery::NotSelect) }
    }
}

fn is_comment(text: &str, dialect: Dialect) -> bool {
    match text.strip_prefix("--") {
        // MySQL reads `1--1` as a subtraction.
        Some(after) => dialect == Dialect::Postgres || after.chars().next().is_none_or(char::is_whitespace),
        None => text.starts_with("/*") || dialect == Dialect::MySql && text.starts_with('#'),
    }
}

/// Of the comment, quoted text, word or other character that `text` starts with. None if it is never closed.
fn token_length(text: &str, dialect: Dialect) -> Option<usize> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let closed_by = |start: usize, end: &str| Some(start + text[start..].find(end)? + end.len());
    let first = text.chars().next()?;
    match (first, dialect) {
        _ if text.starts_with("/*") => closed_by(2, "*/"),
        _ if is_comment(text, dialect) => Some(text.find('\n').unwrap_or(text.len())),
        ('\'' | '"', Dialect::MySql) => escaped_length(text),
        ('\'' | '"' | '`', _) => closed_by(1, &text[..1]),
        ('E' | 'e', Dialect::Postgres) if text[1..].starts_with('\'') => Some(1 + escaped_length(&text[1..])?),
        ('$', Dialect::Postgres) => match text[1..].split_once('$').filter(|(tag, _)| tag.chars().all(is_word)) {
            Some((tag, _)) => closed_by(tag.len() + 2, &text[..tag.len() + 2]),
            None => Some(1),
        },
        ('?', Dialect::Postgres) if text.starts_with("??") => Some(2),
        _ if is_word(first) => Some(text.find(|c| !is_word(c) && c != '$').unwrap_or(text.len())),
        _ => Some(first.len_utf8()),
    }
}

/// Of quoted text in which a backslash escapes the next character.
fn escaped_length(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate();
    let (_, quote) = bytes.next()?;
    loop {
        match bytes.next()? {
            (_, b'\\') => drop(bytes.next()),
            (at, byte) if byte == quote => return Some(at + 1),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Dialect::{MySql, Postgres};
    use super::*;

    fn marked(text: &str, dialect: Dialect) -> Result<String, BadQuery> {
        SqlQuery::by_id(text, dialect).map(|query| query.text(|number| format!("${number}")).trim().into())
    }

    #[test]
    fn only_a_bare_question_mark_is_a_parameter() {
        for (dialect, text, want) in [
            (MySql, "select a from t where b=? or c = ?;\n", "select a from t where b=$1 or c = $2"),
            (MySql, r#"SELECT 'a\'?', "?", `?` FROM t WHERE b = ?"#, r#"SELECT 'a\'?', "?", `?` FROM t WHERE b = $1"#),
            (MySql, "-- who's?\r\n(SELECT 1--1 # why?\n, ?) /* ; */", "(SELECT 1--1   , $1)"),
            (Postgres, r"SELECT 'a\', E'\'?', 'it''s?', ? --end?", r"SELECT 'a\', E'\'?', 'it''s?', $1"),
            (Postgres, "WITH t AS (SELECT $x$?$x$, a #> b ?? 'k') ?", "WITH t AS (SELECT $x$?$x$, a #> b ? 'k') $1"),
        ] {
            assert_eq!(marked(text, dialect).as_deref(), Ok(want));
        }
    }

    #[test]
    fn a_query_that_cannot_work_is_refused() {
        for (text, fault) in [
            ("UPDATE orders SET status = 'paid' WHERE id = ?", BadQuery::NotSelect),
            ("", BadQuery::NotSelect),
            ("SELECT ?; DROP TABLE orders", BadQuery::Several),
            ("SELECT status FROM orders WHERE id = '?", BadQuery::Unclosed),
            ("SELECT status FROM orders WHERE id = '?'", BadQuery::NoParameter),
            ("SELECT status FROM orders WHERE id = $1", BadQuery::NoParameter),
        ] {
            assert_eq!(marked(text, Postgres), Err(fault), "{text}");
        }
        assert_eq!(SqlQuery::without_parameters("SELECT ?", MySql), Err(BadQuery::Parameter));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_parsed_query_reads_back_with_the_same_parameters(rest in r#"[?'"`$;#/*\\ \nEaก-]{0,12}"#) {
            if let Ok(query) = SqlQuery::parse(&format!("SELECT {rest}"), MySql) {
                let again = SqlQuery::parse(&query.text(|_| "?".into()), MySql);
                prop_assert_eq!(again.map(|again| again.parameters()), Ok(query.parameters()));
            }
            if let Ok(query) = SqlQuery::parse(&format!("SELECT {rest}"), Postgres) {
                prop_assert!(query.parameters() <= rest.matches('?').count());
            }
        }
    }
}
