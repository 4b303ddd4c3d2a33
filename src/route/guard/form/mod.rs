//! Reading a form as it streams by, in bounded memory.

mod charset;
mod multipart;
mod urlencoded;

use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_TYPE;

use super::Inspection;
use super::field::Field;
use multipart::Multipart;
use urlencoded::Urlencoded;

/// How much of a field, or of a part's headers, is looked at. PHP splits longer header lines.
const MAX_FIELD: usize = 4096;

/// A form that servers would read in different ways, so that the guard cannot tell which fields the app will see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnreadableForm {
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

/// Continues an inspection through a request's body.
pub struct FormScanner {
    pub inspection: Inspection,
    parser: FormParser,
    /// The start of a field whose end has not come. It is kept from the app, since it may yet name a route.
    pending: Vec<u8>,
}

enum FormParser {
    Urlencoded(Urlencoded),
    Multipart(Box<Multipart>),
}

impl FormScanner {
    /// None when the body is no form, or could not change the verdict.
    pub fn new(inspection: Inspection, headers: &HeaderMap) -> Result<Option<Self>, UnreadableForm> {
        if !inspection.depends_on_form() {
            return Ok(None);
        }
        let types = headers.get_all(CONTENT_TYPE);
        let mentions = |kind: &[u8]| {
            types.iter().any(|it| it.as_bytes().windows(kind.len()).any(|word| word.eq_ignore_ascii_case(kind)))
        };
        let is_urlencoded = mentions(b"x-www-form-urlencoded");
        // Scripts often call JSON multipart by mistake. Without a boundary, no server reads it as a form.
        let is_multipart = mentions(b"multipart/") && mentions(b"boundary");
        let Some(content_type) = types.iter().next().filter(|_| is_urlencoded || is_multipart) else { return Ok(None) };
        if is_urlencoded && is_multipart || types.iter().any(|other| other != content_type) {
            return Err(UnreadableForm::ContentType);
        }
        if !charset::is_ascii_compatible(content_type.as_bytes()) {
            return Err(UnreadableForm::Charset);
        }
        let parser = match is_multipart {
            true => FormParser::Multipart(Box::new(Multipart::new(content_type.as_bytes())?)),
            false => FormParser::Urlencoded(Urlencoded::default()),
        };
        Ok(Some(Self { inspection, parser, pending: Vec::new() }))
    }

    /// Takes the body's next bytes and gives back those that the verdict now covers, however the body
    /// goes on or breaks off. After the last bytes nothing is held back.
    pub fn read(&mut self, chunk: &[u8], is_last: bool) -> Result<Bytes, UnreadableForm> {
        self.pending.extend_from_slice(chunk);
        let scanned = match &mut self.parser {
            FormParser::Urlencoded(parser) => parser.advance(&self.pending, is_last, &mut self.inspection),
            FormParser::Multipart(parser) => parser.advance(&self.pending, is_last, &mut self.inspection)?,
        };
        // The rest is copied, so that a sender who pauses does not keep the whole chunk's memory.
        let rest = if is_last { Vec::new() } else { self.pending.split_off(scanned) };
        Ok(std::mem::replace(&mut self.pending, rest).into())
    }
}
