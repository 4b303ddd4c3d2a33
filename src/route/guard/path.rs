//! Paths, read as generously as any server or router reads them.

use std::borrow::Cow;
use std::collections::HashMap;

use percent_encoding::percent_decode;
use smallvec::{SmallVec, smallvec};

use super::index::MatcherId;

/// A server runs such a file also when a path goes on after it, and often without its extension.
const SCRIPT_EXTENSIONS: [&[u8]; 12] =
    [b"php", b"php5", b"php7", b"php8", b"phtml", b"jsp", b"jspx", b"do", b"action", b"cgi", b"fcgi", b"pl"];

/// Laravel's and Magento's document roots, and Magento's default store.
const OPTIONAL_SEGMENTS: [&[u8]; 3] = [b"public", b"pub", b"default"];

/// A path that fits more branches of the tree than this at once satisfies every matcher, which bounds its cost.
const MAX_BRANCHES: usize = 32;

const FRONT_CONTROLLER: &[u8] = b"index.php";

pub type Segments = Vec<Vec<u8>>;

/// A path, decoded and in lower case.
pub struct FoldedPath<'a> {
    pub raw: &'a [u8],
    pub text: Cow<'a, [u8]>,
    pub has_dot_dot: bool,
    /// Servers disagree on which segments count. Browsers never send such a path.
    pub is_ambiguous: bool,
}

impl<'a> FoldedPath<'a> {
    pub fn new(raw: &'a [u8]) -> Self {
        if !raw.iter().any(|&byte| byte == b'%' || byte.is_ascii_uppercase()) {
            return Self::with_text(raw, raw.into());
        }
        // A rewrite rule that passes the path on as a parameter has it decoded a second time.
        let once: Cow<[u8]> = percent_decode(raw).into();
        Self::with_text(raw, percent_decode(&once).map(|byte| byte.to_ascii_lowercase()).collect())
    }

    fn with_text(raw: &'a [u8], text: Cow<'a, [u8]>) -> Self {
        let separators = |bytes: &[u8], set: &[u8]| bytes.iter().filter(|byte| set.contains(byte)).count();
        let has_dot_dot = pieces(&text).any(|piece| piece == b"..");
        let is_ambiguous = has_dot_dot || text.contains(&b';') && separators(&text, b"/\\") != separators(raw, b"/");
        Self { raw, text, has_dot_dot, is_ambiguous }
    }

    /// Whether anything was percent-encoded, which is the only way to put a `?` or a control character in a path.
    pub fn has_escapes(&self) -> bool {
        self.text.len() < self.raw.len()
    }

    /// None if it has no control character. Some readers stop at one, while CodeIgniter deletes it and reads on.
    pub fn without_controls(&self) -> Option<Self> {
        (self.has_escapes() && self.text.iter().any(u8::is_ascii_control)).then(|| {
            Self::with_text(self.raw, self.text.iter().copied().filter(|byte| !byte.is_ascii_control()).collect())
        })
    }

    /// Without empty segments, Tomcat's `;parameters`, or what some reader cuts or trims off.
    pub fn segments(&self) -> impl Iterator<Item = &[u8]> {
        self.segments_and_gaps().filter(|segment| !segment.is_empty())
    }

    /// With the empty segments too, but for the one before the first `/` and the one after a final `/`.
    fn segments_and_gaps(&self) -> impl Iterator<Item = &[u8]> {
        let text = self.text.strip_prefix(b"/").unwrap_or(&self.text);
        pieces(text.strip_suffix(b"/").unwrap_or(text)).map(trim_dots).flat_map(|segment| {
            // CodeIgniter strips its script's name as plain text, so `/index.phphook` is `/index.php/hook`.
            let glued = segment.strip_prefix(FRONT_CONTROLLER).filter(|_| script_name(segment) != Some(b"index"));
            std::iter::once(glued.map_or(segment, |_| FRONT_CONTROLLER)).chain(glued.map(<[u8]>::trim_ascii))
        })
    }
}

fn pieces(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'/' || byte == b'\\').map(|piece| {
        let piece = piece.trim_ascii();
        let end = piece.iter().position(|&byte| matches!(byte, b';' | b'?' | b'#' | ..b' '));
        piece[..end.unwrap_or(piece.len())].trim_ascii()
    })
}

fn trim_dots(mut segment: &[u8]) -> &[u8] {
    while let [rest @ .., b'.' | b' '] = segment {
        segment = rest;
    }
    segment
}

/// The segment's name without its extension, if it is a script.
pub fn script_name(segment: &[u8]) -> Option<&[u8]> {
    let dot = segment.iter().rposition(|&byte| byte == b'.')?;
    SCRIPT_EXTENSIONS.contains(&&segment[dot + 1..]).then(|| &segment[..dot])
}

/// A segment that a router may drop: a language such as `th` or `en-us`, or a document root.
pub fn is_optional(segment: &[u8]) -> bool {
    match segment {
        [a, b] => a.is_ascii_alphabetic() && b.is_ascii_alphabetic(),
        [a, b, b'-' | b'_', c, d] => [a, b, c, d].iter().all(|letter| letter.is_ascii_alphabetic()),
        _ => OPTIONAL_SEGMENTS.contains(&segment),
    }
}

#[derive(Clone, Debug)]
pub struct PathMatcher {
    /// Folded, and without script extensions. `*` stands for any one segment, and an empty one for `//`.
    pub segments: Segments,
    pub extent: Extent,
}

/// What may follow a matcher's segments.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    /// This path alone, as a directory stands for its index but not for its other files.
    Alone,
    /// Also whatever follows it.
    WithTail,
    /// The last segment with any extension, when data is sent: Spring before 5.3 maps `/hook.x` to `/hook`.
    AnyExtension,
}

/// The path matchers of all routes, with a level for each segment.
#[derive(Debug, Default)]
pub struct PathTree {
    children: HashMap<Vec<u8>, PathTree>,
    any_child: Option<Box<PathTree>>,
    /// By extent.
    matchers: [Option<MatcherId>; 3],
}

impl PathTree {
    /// Where the matcher's id is kept.
    pub fn slot(&mut self, matcher: &PathMatcher) -> &mut Option<MatcherId> {
        let node = matcher.segments.iter().fold(self, |node, segment| match &segment[..] {
            b"*" => node.any_child.get_or_insert_default(),
            _ => node.children.entry(segment.clone()).or_default(),
        });
        &mut node.matchers[matcher.extent as usize]
    }

    /// Reports every matcher that some reading of `path` satisfies, perhaps more than once. A segment that some
    /// router drops is both followed and skipped, so several branches are walked at once.
    pub fn find(&self, path: &FoldedPath, sends_data: bool, report: &mut impl FnMut(MatcherId)) {
        let mut report_at =
            |node: &Self, extent: Extent| node.matchers[extent as usize].into_iter().for_each(&mut *report);
        let mut branches: SmallVec<[&Self; 4]> = smallvec![self];
        let mut ends_in_script = false;
        for segment in path.segments_and_gaps().skip_while(|segment| segment.is_empty()) {
            let script = script_name(segment);
            ends_in_script = script.is_some() || ends_in_script && segment.is_empty();
            let stem = segment.iter().position(|&byte| byte == b'.').filter(|_| sends_data).map(|dot| &segment[..dot]);
            // What follows a script is routed afresh, from the root or from the script's directory.
            let mut next: SmallVec<[&Self; 4]> = script.map(|_| self).into_iter().collect();
            let skippable = path.is_ambiguous || segment.is_empty() || script.is_some() || is_optional(segment);
            for node in branches {
                if let Some(child) = stem.and_then(|stem| node.children.get(stem)) {
                    report_at(child, Extent::AnyExtension);
                }
                let any_child = node.any_child.as_deref().filter(|_| !segment.is_empty());
                let children = [node.children.get(script.unwrap_or(segment)), any_child];
                children.iter().flatten().for_each(|child| report_at(child, Extent::WithTail));
                for branch in children.into_iter().flatten().chain(skippable.then_some(node)) {
                    if !next.iter().any(|known| std::ptr::eq(*known, branch)) {
                        next.push(branch);
                    }
                }
            }
            if next.len() > MAX_BRANCHES {
                return self.report_all(report);
            }
            branches = next;
        }
        // `/other.php` is a page of its own, not the directory that holds it.
        if path.is_ambiguous || !ends_in_script {
            branches.into_iter().for_each(|node| report_at(node, Extent::Alone));
        }
    }

    fn report_all(&self, report: &mut impl FnMut(MatcherId)) {
        self.matchers.iter().flatten().copied().for_each(&mut *report);
        self.children.values().chain(self.any_child.as_deref()).for_each(|child| child.report_all(report));
    }
}
