//! A journal of format 1 is read where it lies, and turns into format 2 as its records are rewritten.

use std::fs;

use strum::VariantArray;

use super::*;
use crate::store::embedded::disk::IndexStart;
use crate::store::embedded::journal::frame::Frame;
use crate::store::embedded::record::{Manifest, Record, RecordKind};
use crate::store::embedded::repair::Lost;
use crate::store::{Rekey, format};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

/// The journal that release 0.1 wrote, beside an index in that release's layout.
fn disk_of_format_1() -> MemoryDisk {
    let disk = MemoryDisk::new(1 << 30);
    for entry in fs::read_dir(format!("{FIXTURE}/data/journal")).unwrap().map(|entry| entry.unwrap()) {
        let file = disk.create(entry.file_name().to_str().unwrap()).unwrap();
        file.write(&fs::read(entry.path()).unwrap(), 0).and_then(|()| file.sync()).unwrap();
    }
    disk.sync().unwrap();
    disk.page_store(IndexStart::Empty).unwrap().change(vec![(b"checkpoint 1".into(), Some(vec![0; 12]))]).unwrap();
    disk
}

/// Does what a first start can: writes every event anew, and compacts the old segments.
fn rewrite_all(store: &MemoryStore, events: &[StoredEvent]) -> Result<()> {
    for StoredEvent { event, .. } in events {
        let Metadata { keys, alias, .. } = event.metadata.clone();
        now(store.rekey(vec![Rekey { id: event.id, keys, alias }]))?;
    }
    now(store.expire(Retention { bodies: Duration::MAX, keys: [].into() }, Time::MIN))
}

/// With the observed one.
fn old_events(store: &MemoryStore) -> Vec<StoredEvent> {
    let filter = Filter { route: Some("ppay".into()), with_observed: true, ..Filter::default() };
    now(store.find(Query { with_requests: true, ..Query::new(filter, 100) })).unwrap().events
}

#[test]
fn a_kill_or_a_power_cut_at_any_step_of_the_migration_loses_nothing() {
    // The same events by another way: JSON, which release 0.1 wrote from that journal.
    let file = fs::read(format!("{FIXTURE}/backup")).unwrap();
    let restored = MemoryStore::new();
    now(backup::restore(&restored, &file[..], backup::verify(&file[..]).unwrap(), &[])).unwrap();
    let events = old_events(&restored);
    let audit = |store: &MemoryStore| now(store.values("audit/", None, 100)).unwrap();
    assert_eq!((events.len(), audit(&restored).len()), (6, 3));

    for cut in 0.. {
        let disk = disk_of_format_1();
        disk.fail_after(cut, usize::MAX);
        let store = MemoryStore::on(disk.clone());
        let admitted = now(store.admit(event("new", Time::MIN))).is_ok();
        let finished = rewrite_all(&store, &events).is_ok();
        drop(store);
        disk.fail_after(0, 0);

        let power_cuts: Vec<_> = (0..4).map(|seed| disk.after_power_cut(&mut Rng::with_seed(seed))).collect();
        for disk in power_cuts.into_iter().chain([disk.clone()]) {
            let store = MemoryStore::on(disk.clone());
            assert_eq!(old_events(&store), events, "cut at step {cut}");
            assert_eq!(audit(&store), audit(&restored), "cut at step {cut}");
            assert!(now(store.overview()).unwrap().catalog.is_paused("slips"), "cut at step {cut}");
            assert!(now(store.knows("ppay", &["evt_delivered".into()], None)).unwrap(), "cut at step {cut}");
            assert!(!admitted || everything(&store).unwrap().contains_key("new"), "cut at step {cut}");
            rewrite_all(&store, &events).unwrap();
            assert_eq!(old_events(&store.kill()), events, "cut at step {cut}, and then finished");
        }
        if finished {
            assert!(cut > 20 && disk.open("0000000003.journal").is_err(), "{cut} steps compacted nothing");
            break;
        }
    }
}

#[test]
fn a_damaged_record_of_format_1_is_set_aside_like_any_other() {
    let disk = disk_of_format_1();
    damage::flip_byte(&disk, r#""id":"evt_waiting""#);
    assert_eq!(damage::losses(&MemoryStore::on(disk)), [Lost::Request]);
}

#[test]
fn each_kind_of_record_begins_with_its_tag() {
    let id = EventId::new(1);
    let records = [
        Record::Manifest(Manifest::default()),
        Record::Catalog(Default::default()),
        Record::Event { id, route: 0, metadata: Default::default() },
        Record::Request { id, route: 0, request: Default::default() },
        Record::Progress { id, older_segments: Vec::new(), progress: Default::default() },
        Record::Value { name: "name".into(), value: None },
        Record::Compact(Vec::new()),
    ];
    assert_eq!(records.each_ref().map(RecordKind::from), RecordKind::VARIANTS);
    for record in &records {
        assert!(format::encode(record).starts_with(&RecordKind::from(record).tags()[1]), "{record:?}");
    }
}

#[test]
fn a_record_of_a_later_release_is_neither_damage_nor_dropped_by_a_repair() {
    let disk = MemoryDisk::new(SMALL_DISK);
    now(MemoryStore::on(disk.clone()).admit(event("one", Time::MIN))).unwrap();
    let mut frame = Frame::first(2);
    let record = frame.push(&Record::Compact(Vec::new())).unwrap();
    let mut bytes = frame.seal().to_vec();
    // The record's letter becomes one that no kind has, under a valid checksum.
    let (head, payload) = bytes[record.start.offset as usize..].split_at_mut(9);
    payload[4] = b'z';
    let mut checksum = crc32fast::Hasher::new_with_initial((2 << 24) ^ record.start.offset);
    checksum.update(payload);
    head[5..].copy_from_slice(&checksum.finalize().to_le_bytes());
    disk.create("0000000002.journal").unwrap().write(&bytes, 0).unwrap();

    let steps = disk.steps();
    let store = MemoryStore::on(disk.clone());
    for error in [now(store.opened()).unwrap_err(), now(store.repair()).unwrap_err()] {
        assert!(error.to_string().contains("a newer tollhook may have written it"), "{error}");
    }
    assert_eq!(disk.steps(), steps);
}
