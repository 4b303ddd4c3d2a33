//! Gives stored events other keys.

use std::collections::{BTreeSet, HashMap};

use super::admit::{KnownKeys, look_up};
use super::changes::Changes;
use super::database::Database;
use super::error::TxResult;
use super::row::LookupKey;
use super::step::{column, step};
use crate::store::Rekey;
use crate::store::format::encode;

/// If another transaction takes one of the keys meanwhile, the unique index refuses this one, and it starts over.
pub async fn rekey(database: &Database, wanted: &[Rekey]) -> TxResult<()> {
    let tx = database.begin().await?;
    let mut records = tx.lock_by_id(&column(wanted, |rekey| rekey.id)).await?;
    let wanted: HashMap<_, _> = wanted.iter().map(|rekey| (rekey.id, rekey)).collect();
    let mut changes = Changes::default();
    let mut gained = Vec::new();
    for record in &mut records {
        let serial = record.serial();
        let metadata = &mut record.event.metadata;
        let old: BTreeSet<_> = LookupKey::all(record.route, metadata).collect();
        let Rekey { keys, alias, .. } = wanted[&record.event.id].clone();
        metadata.keys = keys;
        metadata.alias = alias;
        let new: BTreeSet<_> = LookupKey::all(record.route, metadata).collect();
        old.difference(&new).for_each(|&lookup_key| changes.remove_name(lookup_key, serial));
        gained.extend(new.difference(&old).map(|&lookup_key| (lookup_key, serial)));
    }

    let lookup_keys = column(&gained, |&(lookup_key, _)| lookup_key);
    let mut known = KnownKeys::read(&lookup_keys, &tx.query(look_up(&lookup_keys)).await?);
    for (lookup_key, serial) in gained {
        changes.add_name(lookup_key, known.add(lookup_key, serial), serial);
    }
    let mut steps = changes.into_steps();
    steps.push(step!(
        "UPDATE tollhook_events AS event SET metadata = new.metadata
         FROM unnest($1::int8[], $2::bytea[]) AS new (serial, metadata)
         WHERE event.serial = new.serial AND event.serial = ANY ($1)",
        column(&records, |record| record.serial()),
        column(&records, |record| encode(&record.event.metadata)),
    ));
    tx.commit_after(&steps).await.map(drop)
}
