//! The transactions of routes with `answer: app`.

use super::bookmark::Bookmarks;
use super::changes::{Changes, replace_requests};
use super::database::Database;
use super::error::TxResult;
use super::leases::Leases;
use super::step::{column, step};
use super::{admit, claim, maintenance};
use crate::event::{EventId, Request, Time};
use crate::store::format::encode;
use crate::store::policy::replacement;
use crate::store::{Admission, Claim, Claimed, NewEvent};

pub async fn admit_and_claim(
    database: &Database,
    leases: &Leases,
    bookmarks: &Bookmarks,
    events: &[NewEvent],
    claim: &Claim,
) -> TxResult<(Vec<Admission>, Claimed)> {
    maintenance::enrol(database, column(events, |event| &*event.route)).await?;
    let tx = database.begin().await?;
    let (writes, admissions) = admit::decide(&tx, events, Some(&claim.lane)).await?;
    tx.run_all(&writes).await?;
    Ok((admissions, claim::claim_and_commit(tx, leases, bookmarks, claim).await?))
}

pub async fn replace_request(database: &Database, id: EventId, request: &Request, now: Time) -> TxResult<()> {
    let tx = database.begin().await?;
    if let Some(mut record) = tx.lock_by_id(&[id]).await?.pop()
        && replacement::replace_request(&mut record.event, request, now).is_changed()
    {
        let mut steps = Changes::of([&record]).into_steps();
        let metadata = encode(&record.event.metadata);
        steps.push(step!("UPDATE tollhook_events SET metadata = $2 WHERE serial = $1", record.serial(), metadata));
        steps.push(replace_requests(&[(record.serial(), request)]));
        tx.run_all(&steps).await?;
    }
    tx.commit().await
}
