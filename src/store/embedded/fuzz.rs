//! The fuzz target for the journal's frames.

use super::journal::damage::{Fragment, Region};
use super::journal::frame::Frame;
use super::record::Record;

/// Damage costs exactly the records whose bytes it changes, and an undamaged segment does not look torn.
/// The input's first line is the damage: an offset in two bytes, then a length and a byte to fill it with, where
/// no length cuts the file. Each further line is a frame, with commas between its records.
pub fn frames(input: &[u8]) {
    let (damage, text) = crate::fuzz::split_line(input);
    let mut frame = Frame::first(1);
    let start = frame.start();
    let mut whole = Vec::new();
    let mut written = Vec::new();
    for line in String::from_utf8_lossy(text).split('\n') {
        written
            .extend(line.split(',').map(|name| frame.push(&Record::Value { name: name.into(), value: None }).unwrap()));
        whole.extend_from_slice(frame.seal());
        frame.advance();
    }
    let mut bytes = whole.clone();
    for &[high, low, length, fill] in damage.as_chunks().0 {
        let at = usize::from(u16::from_be_bytes([high, low])) % (bytes.len() + 1);
        match length {
            0 => bytes.truncate(at),
            _ => bytes.iter_mut().skip(at).take(length.into()).for_each(|byte| *byte = fill),
        }
    }
    written.retain(|record| {
        let range = record.start.offset as usize..record.end().offset as usize;
        bytes.get(range.clone()) == whole.get(range)
    });
    let segment = Region { bytes: &bytes, start };
    let found =
        segment.fragments().filter_map(|fragment| if let Fragment::Record(_, at) = fragment { Some(at) } else { None });
    assert_eq!(found.collect::<Vec<_>>(), written);
    segment.gaps().for_each(|gap| _ = segment.content_of(gap));
    assert!(segment.torn_write(64).is_none() || bytes != whole);
}
