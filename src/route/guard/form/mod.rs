//! Reading a form as it streams by, in bounded memory.

mod charset;
mod multipart;
mod urlencoded;

use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_TYPE;

use super::field::Field;
use super::{Inquiry, Verdict};
use multipart::Multipart;
use urlencoded::Urlencoded;

/// How much of a field, or of a part's headers, is looked at. PHP splits longer header lines.
const MAX_FIELD: usize = 4096;

/// A form that servers would read in different ways, so that it cannot be vouched for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("the form has several different Content-Type values")]
    ContentType,
    #[error("the form's charset is not compatible with ASCII")]
    Charset,
    #[error("the form's multipart boundary is ambiguous")]
    Boundary,
    #[error("a part of the form has malformed or overlong headers")]
    PartHeaders,
    #[error("a part of the form does not end properly")]
    PartEnd,
}

/// An inquiry that goes on through a request's body.
pub struct Form {
    parser: Parser,
    fields: Fields,
    /// The bytes of a field that is not yet judged.
    held: Vec<u8>,
}

enum Parser {
    Urlencoded(Urlencoded),
    Multipart(Box<Multipart>),
}

/// Where a parser reports.
struct Fields {
    inquiry: Inquiry,
    /// A field of interest has come since the verdict was made.
    are_new: bool,
    verdict: Verdict,
}

impl Fields {
    fn note(&mut self, field: &Field) {
        self.are_new |= self.inquiry.note(field);
    }
}

impl Form {
    /// None when the body is no form, or could not change the verdict.
    pub fn new(inquiry: Inquiry, headers: &HeaderMap) -> Result<Option<Self>, Unreadable> {
        if !inquiry.depends_on_form() {
            return Ok(None);
        }
        let types = headers.get_all(CONTENT_TYPE);
        let names = |kind: &[u8]| {
            types.iter().any(|it| it.as_bytes().windows(kind.len()).any(|word| word.eq_ignore_ascii_case(kind)))
        };
        // Scripts often call JSON multipart by mistake. Without a boundary, no server reads it as a form.
        let (is_urlencoded, is_multipart) =
            (names(b"x-www-form-urlencoded"), names(b"multipart/") && names(b"boundary"));
        let Some(content_type) = types.iter().next().filter(|_| is_urlencoded || is_multipart) else { return Ok(None) };
        if is_urlencoded && is_multipart || types.iter().any(|other| other != content_type) {
            return Err(Unreadable::ContentType);
        }
        if !charset::is_ascii_compatible(content_type.as_bytes()) {
            return Err(Unreadable::Charset);
        }
        let parser = match is_multipart {
            true => Parser::Multipart(Box::new(Multipart::new(content_type.as_bytes())?)),
            false => Parser::Urlencoded(Urlencoded::default()),
        };
        let fields = Fields { verdict: inquiry.verdict(), inquiry, are_new: false };
        Ok(Some(Self { parser, fields, held: Vec::new() }))
    }

    /// Takes the body's next bytes and gives back those that `verdict` now covers, however the body
    /// goes on or breaks off. After the last bytes nothing is held back.
    pub fn read(&mut self, chunk: &[u8], is_last: bool) -> Result<Bytes, Unreadable> {
        self.held.extend_from_slice(chunk);
        let judged = match &mut self.parser {
            Parser::Urlencoded(parser) => parser.advance(&self.held, is_last, &mut self.fields),
            Parser::Multipart(parser) => parser.advance(&self.held, is_last, &mut self.fields)?,
        };
        if std::mem::take(&mut self.fields.are_new) {
            self.fields.verdict = self.fields.inquiry.verdict();
        }
        // The rest is copied, so that a sender who pauses does not keep the whole chunk's memory.
        let rest = if is_last { Vec::new() } else { self.held.split_off(judged) };
        Ok(std::mem::replace(&mut self.held, rest).into())
    }

    pub fn verdict(&self) -> Verdict {
        self.fields.verdict
    }

    pub fn inquiry(&self) -> &Inquiry {
        &self.fields.inquiry
    }
}
