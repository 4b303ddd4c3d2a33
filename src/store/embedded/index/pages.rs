//! Rows, packed into pages on the shelf, because sled's memory and time follow its number of
//! entries. Memory holds a summary of each page, and a few pages whole.

use std::collections::{BTreeMap, btree_map};

use smallvec::SmallVec;

use super::row::{LaneNumber, Row};
use crate::event::{State, Time};
use crate::store::embedded::disk::{Shelf, ShelfChange};
use crate::store::embedded::fault::{Fault, Result};
use crate::store::embedded::journal::SegmentNumber;
use crate::store::embedded::queue::ReferenceHash;

pub type PageNumber = u32;

pub const KEY_PREFIX: u8 = b'p';
const ROWS: usize = 32;
const CLEAN_PAGES_CACHED: usize = 128;

pub fn page_of(serial: u64) -> PageNumber {
    PageNumber::try_from(serial / ROWS as u64).unwrap_or(PageNumber::MAX)
}

pub struct Page {
    number: PageNumber,
    rows: Vec<Option<Row>>,
    is_changed: bool,
}

impl Page {
    pub fn rows(&self) -> impl DoubleEndedIterator<Item = (u64, &Row)> {
        let first = u64::from(self.number) * ROWS as u64;
        self.rows.iter().enumerate().filter_map(move |(index, row)| Some((first + index as u64, row.as_ref()?)))
    }

    fn decode(number: PageNumber, bytes: &[u8]) -> Result<Self> {
        let rows = postcard::from_bytes(bytes).ok().filter(|rows: &Vec<_>| rows.len() == ROWS);
        Ok(Self { number, rows: rows.ok_or_else(garbled)?, is_changed: false })
    }
}

pub fn garbled() -> Fault {
    Fault::Index("is garbled".into())
}

/// Lets a search pass a page over without reading it.
pub struct Summary {
    checksum: u32,
    pub first_received: Time,
    pub last_received: Time,
    pub last_changed: Time,
    pub states: SmallVec<[(LaneNumber, State); 1]>,
    pub segments: SmallVec<[SegmentNumber; 4]>,
    references: [u16; ROWS],
}

impl Summary {
    fn new(page: &Page, checksum: u32) -> Box<Self> {
        let mut summary = Box::new(Self {
            checksum,
            first_received: Time::MAX,
            last_received: Time::MIN,
            last_changed: Time::MIN,
            states: SmallVec::new(),
            segments: SmallVec::new(),
            references: [0; ROWS],
        });
        for (index, (_, row)) in page.rows().enumerate() {
            summary.first_received = summary.first_received.min(row.received);
            summary.last_received = summary.last_received.max(row.received);
            summary.references[index] = row.reference.map_or(0, |hash| hash.get() as u16);
            for slot in &row.slots {
                summary.last_changed = summary.last_changed.max(slot.changed);
                add_once(&mut summary.states, ((row.route, slot.destination), slot.state));
            }
            row.locations().for_each(|location| add_once(&mut summary.segments, location.start.segment));
        }
        summary
    }

    pub fn may_have(&self, reference: ReferenceHash) -> bool {
        self.references.contains(&(reference.get() as u16))
    }
}

fn add_once<A: smallvec::Array<Item: PartialEq>>(items: &mut SmallVec<A>, item: A::Item) {
    if !items.contains(&item) {
        items.push(item);
    }
}

/// Covers the key too, so an entry under another's key does not pass.
pub fn checksum(key: &[u8], value: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(crc32fast::hash(key));
    hasher.update(value);
    hasher.finalize()
}

fn key(number: PageNumber) -> Vec<u8> {
    [&[KEY_PREFIX][..], &number.to_be_bytes()].concat()
}

pub struct Pages {
    pub shelf: Box<dyn Shelf>,
    /// Every page. One that has changed since it was shelved has no summary, and is in the cache.
    summaries: BTreeMap<PageNumber, Option<Box<Summary>>>,
    cache: BTreeMap<PageNumber, Page>,
    changed: Vec<PageNumber>,
    /// The sum of the summaries' checksums.
    pub checksum: u64,
}

/// The pages that the shelf holds, as they are found at start-up.
#[derive(Default)]
pub struct FoundPages(BTreeMap<PageNumber, Option<Box<Summary>>>);

impl FoundPages {
    pub fn add(&mut self, key: &[u8], bytes: &[u8]) -> Result<Page> {
        let number = PageNumber::from_be_bytes(key[1..].try_into().map_err(|_| garbled())?);
        let page = Page::decode(number, bytes)?;
        self.0.insert(number, Some(Summary::new(&page, checksum(key, bytes))));
        Ok(page)
    }
}

impl Pages {
    pub fn new(shelf: Box<dyn Shelf>, FoundPages(summaries): FoundPages) -> Self {
        let checksum = summaries.values().flatten().map(|summary| u64::from(summary.checksum)).sum();
        Self { shelf, summaries, cache: BTreeMap::new(), changed: Vec::new(), checksum }
    }

    /// The first page in `range`, or the last if `backwards`, that is worth reading.
    pub fn seek(
        &self,
        range: impl std::ops::RangeBounds<PageNumber>,
        backwards: bool,
        mut wanted: impl FnMut(PageNumber, &Summary) -> bool,
    ) -> Option<PageNumber> {
        let mut pages = self.summaries.range(range);
        let is_wanted = |(number, summary): &(&PageNumber, &Option<Box<Summary>>)| {
            summary.as_ref().is_none_or(|summary| wanted(**number, summary))
        };
        if backwards { pages.rfind(is_wanted) } else { pages.find(is_wanted) }.map(|(&number, _)| number)
    }

    /// The segments that the shelved pages point into, with repeats.
    pub fn segments(&self) -> impl Iterator<Item = SegmentNumber> {
        self.summaries.values().flatten().flat_map(|summary| summary.segments.iter().copied())
    }

    /// What the shelf gives is checked against the summary, so it is never taken on trust.
    pub fn page(&mut self, number: PageNumber) -> Result<&mut Page> {
        if self.cache.len() >= self.changed.len() + CLEAN_PAGES_CACHED {
            self.cache.retain(|_, page| page.is_changed);
        }
        let vacancy = match self.cache.entry(number) {
            btree_map::Entry::Occupied(cached) => return Ok(cached.into_mut()),
            btree_map::Entry::Vacant(vacancy) => vacancy,
        };
        let Some(Some(summary)) = self.summaries.get(&number) else {
            return Ok(vacancy.insert(Page { number, rows: vec![None; ROWS], is_changed: false }));
        };
        let key = key(number);
        let bytes = self.shelf.get(&key)?.filter(|bytes| checksum(&key, bytes) == summary.checksum);
        Ok(vacancy.insert(Page::decode(number, &bytes.ok_or_else(garbled)?)?))
    }

    pub fn row(&mut self, serial: u64) -> Result<Option<&Row>> {
        Ok(self.page(page_of(serial))?.rows[serial as usize % ROWS].as_ref())
    }

    /// The row's place, for a change.
    pub fn place(&mut self, serial: u64) -> Result<&mut Option<Row>> {
        let number = page_of(serial);
        if !std::mem::replace(&mut self.page(number)?.is_changed, true) {
            let shelved = self.summaries.insert(number, None).flatten();
            self.checksum -= shelved.map_or(0, |summary| u64::from(summary.checksum));
            self.changed.push(number);
        }
        Ok(&mut self.page(number)?.rows[serial as usize % ROWS])
    }

    pub fn changed(&self) -> usize {
        self.changed.len()
    }

    /// The changes that bring the shelf up to date. They must be made before any further call.
    pub fn shelve(&mut self) -> Result<Vec<ShelfChange>> {
        let mut changes = Vec::with_capacity(self.changed.len() + 1);
        for number in self.changed.drain(..) {
            let key = key(number);
            self.cache.entry(number).and_modify(|page| page.is_changed = false);
            let Some(page) = self.cache.get(&number).filter(|page| page.rows().next().is_some()) else {
                self.summaries.remove(&number);
                changes.push((key, None));
                continue;
            };
            let bytes = postcard::to_extend(&page.rows, Vec::with_capacity(4096)).map_err(|_| garbled())?;
            let summary = Summary::new(page, checksum(&key, &bytes));
            self.checksum += u64::from(summary.checksum);
            self.summaries.insert(number, Some(summary));
            changes.push((key, Some(bytes)));
        }
        Ok(changes)
    }
}
