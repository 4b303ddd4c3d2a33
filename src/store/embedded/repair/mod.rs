//! Makes a damaged journal whole again, with every record that is still intact.

mod salvage;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use salvage::Salvage;
use serde::Serialize;

use super::directory::Directory;
use super::disk::Disk;
use super::engine::{Engine, Held};
use super::fault::{Fault, Result};
use super::journal::{Journal, REPAIR_MARK, Segment, SegmentNumber, segment};
use super::keeper::check_segment;
use super::record::Record;
use crate::event::{EventId, Name, Time};
use crate::store::StoreError;

#[derive(Debug, Default, Serialize)]
pub struct Repaired {
    /// What was wrong. None if nothing was.
    pub fault: Option<String>,
    pub gaps: Vec<Gap>,
    pub events: Vec<Harmed>,
    /// The damaged files, as they were.
    pub originals: Vec<PathBuf>,
}

/// Bytes in which no record was intact. Events and changes of state in them are lost.
#[derive(Debug, Serialize)]
pub struct Gap {
    pub file: PathBuf,
    pub offset: u32,
    /// None if even the file's length is unknown.
    pub bytes: Option<u32>,
    /// When the intact events on either side were received.
    pub after: Option<Time>,
    pub before: Option<Time>,
}

/// An event of which only a part was intact.
#[derive(Debug, Serialize)]
pub struct Harmed {
    pub id: EventId,
    pub route: Name,
    pub key: Option<String>,
    pub reference: Option<String>,
    pub lost: Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Lost {
    /// It is a dead letter, and its key is forgotten so that the provider can send it again.
    Request,
    /// It is a dead letter that can be replayed, if it was not finished.
    Keys,
    /// It is sent again.
    State,
}

/// The store must not be open.
pub fn repair(path: &Path) -> Result<Repaired, StoreError> {
    let repair = || repair_disk(&(Arc::new(Directory::open(path)?) as Arc<dyn Disk>), Time::now());
    repair().map_err(|fault| fault.public())
}

pub(super) fn repair_disk(disk: &Arc<dyn Disk>, now: Time) -> Result<Repaired> {
    let (file, what) = match check(disk, now) {
        Ok(()) => return Ok(Repaired::default()),
        Err(Fault::Lasting(StoreError::Damaged { file, what })) => (file, what),
        Err(fault) => return Err(fault),
    };
    let mut repaired = Repaired { fault: Some(format!("{} {what}", file.display())), ..Repaired::default() };
    disk.create(REPAIR_MARK).and_then(|_| disk.sync()).map_err(Fault::disk(disk.path(REPAIR_MARK)))?;
    let found = segment::list(&**disk)?;
    let (mut segments, mut salvage) = (BTreeMap::new(), Salvage::new(now));
    for (number, length) in expected_segments(&**disk, &found)? {
        if found.contains(&number) {
            segments.insert(number, salvage.segment(&**disk, number, length, &mut repaired)?);
        } else {
            salvage.gap(disk.path(&segment::file_name(number)), 0, length, &mut repaired);
        }
    }
    if repaired.gaps.is_empty() {
        // Only the index knew that the journal used to be longer.
        let offset = segments
            .last_key_value()
            .filter(|(n, _)| disk.path(&segment::file_name(**n)) == file)
            .map_or(0, |(_, &end)| end);
        salvage.gap(file, offset, None, &mut repaired);
    }
    let catalog = salvage.catalog.take().unwrap_or_default();
    let mut journal = Journal::of_segments(disk.clone(), found.last().copied(), segments, catalog)?;
    let index = Engine::load_index(&mut journal, Some("the journal was repaired".into()), now)?;
    let mut engine = Engine::new(journal, index, Held::new());
    repaired.events = engine.mend(&salvage.keyless, now)?;
    engine.close()?;
    disk.remove(REPAIR_MARK).and_then(|()| disk.sync()).map_err(Fault::disk(disk.path(REPAIR_MARK)))?;
    Ok(repaired)
}

fn check(disk: &Arc<dyn Disk>, now: Time) -> Result<()> {
    let mut journal = Journal::open(disk.clone())?;
    journal.segments().iter().try_for_each(|(&number, &length)| check_segment(&**disk, number, length))?;
    let index = Engine::load_index(&mut journal, None, now)?;
    Engine::new(journal, index, Held::new()).close()
}

/// The segments that the newest intact manifest lists, with their lengths, and all that follow it.
fn expected_segments(disk: &dyn Disk, found: &[SegmentNumber]) -> Result<BTreeMap<SegmentNumber, Option<u32>>> {
    let mut expected = BTreeMap::new();
    for &number in found.iter().rev() {
        expected.insert(number, None);
        if let Some(Record::Manifest(manifest)) = salvage::first_record(&Segment::open(disk, number)?)? {
            expected.extend(manifest.segments.into_iter().map(|(number, length)| (number, Some(length))));
            break;
        }
    }
    Ok(expected)
}
