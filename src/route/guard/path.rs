//! Paths, read as generously as any server or router reads them.

use std::borrow::Cow;
use std::collections::HashMap;

use percent_encoding::percent_decode;
use smallvec::{SmallVec, smallvec};

use super::ClueId;

/// A server runs such a file also when a path goes on after it, and often without its extension.
const SCRIPT_EXTENSIONS: [&[u8]; 12] =
    [b"php", b"php5", b"php7", b"php8", b"phtml", b"jsp", b"jspx", b"do", b"action", b"cgi", b"fcgi", b"pl"];

/// Laravel's and Magento's document roots, and Magento's default store.
const OPTIONAL_SEGMENTS: [&[u8]; 3] = [b"public", b"pub", b"default"];

/// A path that follows more branches than this at once was built to confuse, and names them all.
const MAX_BRANCHES: usize = 32;

/// A path, decoded and in lower case.
pub struct Folded<'a> {
    pub raw: &'a [u8],
    pub text: Cow<'a, [u8]>,
}

impl<'a> Folded<'a> {
    pub fn new(raw: &'a [u8]) -> Self {
        if !raw.iter().any(|&byte| byte == b'%' || byte.is_ascii_uppercase()) {
            return Self { raw, text: raw.into() };
        }
        // A rewrite rule that passes the path on as a parameter has it decoded a second time.
        let once: Cow<[u8]> = percent_decode(raw).into();
        Self { raw, text: percent_decode(&once).map(|byte| byte.to_ascii_lowercase()).collect() }
    }

    /// Without empty segments, Tomcat's `;parameters`, or what some reader cuts or trims off.
    pub fn segments(&self) -> impl Iterator<Item = &[u8]> {
        self.pieces().map(trim_dots).filter(|segment| !segment.is_empty())
    }

    /// Whether servers disagree on which segments count. Browsers never send such a path.
    pub fn is_scrambled(&self) -> bool {
        let separators = |bytes: &[u8], set: &[u8]| bytes.iter().filter(|byte| set.contains(byte)).count();
        self.pieces().any(|piece| piece == b"..")
            || self.text.contains(&b';') && separators(&self.text, b"/\\") != separators(self.raw, b"/")
    }

    fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        self.text.split(|&byte| byte == b'/' || byte == b'\\').map(|piece| {
            let piece = piece.trim_ascii();
            let end = piece.iter().position(|&byte| matches!(byte, b';' | b'?' | b'#' | ..b' '));
            piece[..end.unwrap_or(piece.len())].trim_ascii()
        })
    }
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
fn is_optional(segment: &[u8]) -> bool {
    match segment {
        [a, b] => a.is_ascii_alphabetic() && b.is_ascii_alphabetic(),
        [a, b, b'-' | b'_', c, d] => [a, b, c, d].iter().all(|letter| letter.is_ascii_alphabetic()),
        _ => OPTIONAL_SEGMENTS.contains(&segment),
    }
}

#[derive(Clone, Debug)]
pub struct PathPattern {
    /// Folded, and without script extensions. `*` stands for any one segment.
    pub segments: Vec<Vec<u8>>,
    pub extent: Extent,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    /// This path alone, as a directory stands for its index but not for its other files.
    Alone,
    /// Also whatever follows it.
    WithTail,
    /// The last segment with any extension, when data is sent: Spring before 5.3 maps `/hook.x` to `/hook`.
    AnyExtension,
}

#[derive(Debug, Default)]
pub struct PathTree {
    children: HashMap<Vec<u8>, PathTree>,
    any_child: Option<Box<PathTree>>,
    /// By extent.
    clues: [Option<ClueId>; 3],
}

impl PathTree {
    pub fn slot(&mut self, pattern: &PathPattern) -> &mut Option<ClueId> {
        let node = pattern.segments.iter().fold(self, |node, segment| match &segment[..] {
            b"*" => node.any_child.get_or_insert_default(),
            _ => node.children.entry(segment.clone()).or_default(),
        });
        &mut node.clues[pattern.extent as usize]
    }

    /// Reports every clue that some reading of `path` meets, perhaps more than once.
    pub fn find(&self, path: &Folded, sends_data: bool, meet: &mut impl FnMut(ClueId)) {
        let scrambled = path.is_scrambled();
        let mut meet_at = |node: &Self, extent: Extent| node.clues[extent as usize].into_iter().for_each(&mut *meet);
        let mut branches: SmallVec<[&Self; 4]> = smallvec![self];
        for segment in path.segments() {
            let script = script_name(segment);
            let stem = segment.iter().position(|&byte| byte == b'.').filter(|_| sends_data).map(|dot| &segment[..dot]);
            // What follows a script is routed afresh, from the root or from the script's directory.
            let mut next: SmallVec<[&Self; 4]> = script.map(|_| self).into_iter().collect();
            let skippable = scrambled || script.is_some() || is_optional(segment);
            for node in branches {
                if let Some(child) = stem.and_then(|stem| node.children.get(stem)) {
                    meet_at(child, Extent::AnyExtension);
                }
                let children = [node.children.get(script.unwrap_or(segment)), node.any_child.as_deref()];
                children.iter().flatten().for_each(|child| meet_at(child, Extent::WithTail));
                for branch in children.into_iter().flatten().chain(skippable.then_some(node)) {
                    if !next.iter().any(|known| std::ptr::eq(*known, branch)) {
                        next.push(branch);
                    }
                }
            }
            if next.len() > MAX_BRANCHES {
                return self.meet_all(meet);
            }
            branches = next;
        }
        // `/other.php` is a page of its own, not the directory that holds it.
        if scrambled || path.segments().last().and_then(script_name).is_none() {
            branches.into_iter().for_each(|node| meet_at(node, Extent::Alone));
        }
    }

    fn meet_all(&self, meet: &mut impl FnMut(ClueId)) {
        self.clues.iter().flatten().copied().for_each(&mut *meet);
        self.children.values().chain(self.any_child.as_deref()).for_each(|child| child.meet_all(meet));
    }
}
