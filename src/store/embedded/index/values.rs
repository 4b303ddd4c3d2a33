//! Where in the journal each named value is.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use serde::{Deserialize, Serialize};

use super::pages::{checksum, corrupt};
use crate::store::embedded::disk::EntryChange;
use crate::store::embedded::fault::Result;
use crate::store::embedded::journal::{Location, SegmentNumber};

pub const KEY_PREFIX: u8 = b'v';

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ValueRow {
    pub location: Location,
    /// The record at `location` says that there is no value.
    pub removed: bool,
    /// The first and the last segment to which a value was written. While any segment between them
    /// is left, the record of a removal must stay, or a rebuild would find an old value.
    pub written: (SegmentNumber, SegmentNumber),
}

#[derive(Default)]
pub struct Values {
    rows: BTreeMap<Box<str>, ValueRow>,
    dirty: BTreeSet<Box<str>>,
    /// The sum of the checksums of the rows that have not changed since they were saved.
    pub checksum: u64,
}

fn entry(name: &str, row: Option<&ValueRow>) -> (EntryChange, u64) {
    let key = [&[KEY_PREFIX], name.as_bytes()].concat();
    let value = row.and_then(|row| postcard::to_stdvec(row).ok());
    let checksum = value.as_ref().map_or(0, |value| checksum(&key, value));
    ((key, value), checksum.into())
}

impl Values {
    pub fn load(&mut self, key: &[u8], bytes: &[u8]) -> Result<()> {
        let name = str::from_utf8(&key[1..]).map_err(|_| corrupt())?;
        self.rows.insert(name.into(), postcard::from_bytes(bytes).map_err(|_| corrupt())?);
        self.checksum += u64::from(checksum(key, bytes));
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<Location> {
        self.rows.get(name).filter(|row| !row.removed).map(|row| row.location)
    }

    /// With those of removed values.
    pub fn rows(&self) -> impl Iterator<Item = (&str, &ValueRow)> {
        self.rows_from(Bound::Unbounded)
    }

    pub fn rows_from(&self, start: Bound<&str>) -> impl Iterator<Item = (&str, &ValueRow)> {
        self.rows.range::<str, _>((start, Bound::Unbounded)).map(|(name, row)| (&**name, row))
    }

    pub fn record(&mut self, name: &str, location: Location, removed: bool) {
        let segment = location.start.segment;
        let written = match (self.rows.get(name), removed) {
            (None, true) => return,
            (None, false) => (segment, segment),
            (Some(old), true) => old.written,
            (Some(old), false) => (old.written.0, segment),
        };
        self.touch(name);
        self.rows.insert(name.into(), ValueRow { location, removed, written });
    }

    pub fn forget(&mut self, name: &str) {
        self.touch(name);
        self.rows.remove(name);
    }

    fn touch(&mut self, name: &str) {
        if self.dirty.insert(name.into()) {
            self.checksum = self.checksum.wrapping_sub(entry(name, self.rows.get(name)).1);
        }
    }

    pub fn dirty(&self) -> usize {
        self.dirty.len()
    }

    pub fn take_changes(&mut self, changes: &mut Vec<EntryChange>) {
        for name in std::mem::take(&mut self.dirty) {
            let (change, checksum) = entry(&name, self.rows.get(&name));
            self.checksum = self.checksum.wrapping_add(checksum);
            changes.push(change);
        }
    }
}
