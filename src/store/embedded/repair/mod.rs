//! Makes a journal whole again after damage that the store could not set aside, with every record
//! that is still intact.

mod report;
mod salvage;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use report::{Damage, DamageKind, DamagedEvent, Gap, Lost, Repaired};
use salvage::Salvage;

use super::disk::Disk;
use super::engine::{Engine, HeldLeases};
use super::fault::{Fault, Result};
use super::journal::{Journal, REPAIR_MARK, Segment, SegmentNumber, segment};
use super::record::Record;
use crate::event::Time;
use crate::store::StoreError;

/// Begins the names of the values that each hold a [`Damage`].
pub const DAMAGE_VALUES: &str = "damage/";

/// Repairs the journal from its files alone. No engine may have the disk open meanwhile.
pub(super) fn repair_disk(disk: &Arc<dyn Disk>, now: Time) -> Result<Repaired> {
    let (file, what) = match check(disk, now) {
        Ok(()) => return Ok(Repaired::default()),
        Err(Fault::Lasting(StoreError::Damaged { file, what })) => (file, what),
        Err(fault) => return Err(fault),
    };
    disk.create(REPAIR_MARK).and_then(|_| disk.sync()).map_err(Fault::disk(disk.path(REPAIR_MARK)))?;
    let found = segment::list(&**disk)?;
    let mut segments = BTreeMap::new();
    let mut salvage = Salvage::new(now);
    salvage.repaired.fault = Some(format!("{} {what}", file.display()));
    for (number, length) in expected_segments(&**disk, &found)? {
        if found.contains(&number) {
            segments.insert(number, salvage.segment(&**disk, number, length)?);
        } else {
            salvage.gap(disk.path(&segment::file_name(number)), 0, length);
        }
    }
    if salvage.repaired.gaps.is_empty() {
        // Only the index knew that the journal used to be longer.
        let newest = segments.last_key_value().filter(|&(&number, _)| disk.path(&segment::file_name(number)) == file);
        salvage.gap(file, newest.map_or(0, |(_, &end)| end), None);
    }
    let catalog = salvage.catalog.take().unwrap_or_default();
    let mut journal = Journal::of_segments(disk.clone(), found.last().copied(), segments, catalog)?;
    let index = Engine::load_index(&mut journal, Some("the journal was repaired".into()), now)?;
    let mut engine = Engine::new(journal, index, HeldLeases::new());
    salvage.repaired.events = engine.rewrite_salvaged(&salvage.keyless, now)?;
    engine.close()?;
    disk.remove(REPAIR_MARK).and_then(|()| disk.sync()).map_err(Fault::disk(disk.path(REPAIR_MARK)))?;
    Ok(salvage.repaired)
}

fn check(disk: &Arc<dyn Disk>, now: Time) -> Result<()> {
    let mut journal = Journal::open(disk.clone())?;
    for (&number, &length) in journal.segments() {
        let segment = Segment::open(&**disk, number)?;
        let intact = segment.scan(length, |_, _| Ok(()))?;
        if intact < length {
            return Err(segment.damaged_at(intact));
        }
    }
    let index = Engine::load_index(&mut journal, None, now)?;
    Engine::new(journal, index, HeldLeases::new()).close()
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
